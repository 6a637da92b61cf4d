#include "cpu/concatenate.h"

namespace headrace::cpu {

ConcatenateKernel::ConcatenateKernel(const AxisParameters& parameters, const Operands& operands) {
  const Layout& output = operands.output();
  const std::size_t axis = resolve_axis(parameters.axis, output.rank());
  const std::int64_t step = output.strides[axis] * static_cast<std::int64_t>(size_of(output.dtype));

  std::int64_t position = 0;
  pieces_.reserve(operands.inputs.size());
  for (const Layout* piece : operands.inputs) {
    pieces_.push_back({StridedCopy(*piece, output.strides, operands.threads), position * step});
    position += piece->shape[axis];
  }
}

void ConcatenateKernel::launch(const Launch& launch) const {
  for (std::size_t index = 0; index < pieces_.size(); ++index) {
    std::byte* place = launch.output() + pieces_[index].byte_offset;
    if (launch.input(index) != place) {
      pieces_[index].copy.run(launch.input(index), place);
    }
  }
}

}  // namespace headrace::cpu
