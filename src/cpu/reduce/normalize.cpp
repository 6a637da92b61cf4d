#include "cpu/reduce/normalize.h"

namespace headrace::cpu {
namespace {

/// The epilogue follows after this many elements, while they are in the first-level cache.
constexpr std::int64_t strip_elements = 2048;

}  // namespace

NormalizeKernel::NormalizeKernel(const NormalizeParameters& parameters, const Operands& operands)
    : routines_(&simd::row_routines()),
      epsilon_(parameters.epsilon),
      centered_(parameters.centered),
      epilogue_(parameters.epilogue, operands.inputs.subspan(1), operands.output().shape,
                TileProgram::Parts::ranges) {
  const Shape& shape = operands.input(0).shape;
  const std::size_t axis = resolve_axis(parameters.first_axis, shape.size());

  length_ = element_count(axes_between(shape, axis, shape.size()));
  rows_ = SharedWork(length_ == 0 ? 0 : element_count(shape) / length_,
                     50 + static_cast<double>(length_) * (0.4 + epilogue_.cycles_per_element()),
                     operands.threads);
}

void NormalizeKernel::launch(const Launch& launch) const {
  const ConstTile input{launch.input(0), length_ * float_bytes, float_bytes};
  const Tile output = float_tile(launch.output<float>(), length_);

  rows_.within(launch.share).run([&](Range rows, int /*slot*/) {
    const Partition strips(rows.count, strip_elements / length_);

    for (std::int64_t strip = 0; strip < strips.count(); ++strip) {
      const std::int64_t first = rows.first + strips[strip].first;
      const std::int64_t count = strips[strip].count;

      routines_->normalize({count, length_}, input.from(first, 0), output.from(first, 0), epsilon_,
                           centered_);
      epilogue_.run_range({first * length_, count * length_}, launch.inputs.subspan(1),
                          output.data);
    }
  });
}

}  // namespace headrace::cpu
