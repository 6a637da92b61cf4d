#include "cpu/gather.h"

#include <array>
#include <cstring>
#include <utility>

#include "base/errors.h"

namespace headrace::cpu {
namespace {

enum Operand : std::uint8_t { data, index };

}  // namespace

GatherKernel::GatherKernel(const AxisParameters& parameters, const Operands& operands)
    : index_type_(operands.input(index).dtype),
      index_count_(operands.input(index).element_count()) {
  const Layout& input = operands.input(data);
  const std::size_t axis = resolve_axis(parameters.axis, input.rank());
  const Layout slice{input.dtype, axes_between(input.shape, axis + 1, input.rank()),
                     axes_between(input.strides, axis + 1, input.rank())};

  slice_bytes_ = static_cast<std::int64_t>(slice.byte_count());
  if (!slice.is_dense()) {
    slice_copy_.emplace(slice, dense_strides(slice.shape), 1);
  }

  std::array<Strides, 2> strides = {byte_strides(input, input.rank())};
  axis_size_ = input.shape[axis];
  axis_stride_ = std::exchange(strides[data][axis], 0);
  strides[index].resize(axis, 0);
  strides[index].push_back(static_cast<std::int64_t>(size_of(index_type_)));

  Shape shape = axes_between(input.shape, 0, axis);
  shape.push_back(index_count_);
  slices_ = LoopNest(shape, strides);
  work_ = SharedWork(slice_bytes_ == 0 ? 0 : slices_.count(),
                     10 + 0.2 * static_cast<double>(slice_bytes_), operands.threads);
}

void GatherKernel::launch(const Launch& launch) const {
  if (index_type_ == DataType::int32) {
    gather<std::int32_t>(launch);
  } else {
    gather<std::int64_t>(launch);
  }
}

template <class Index>
void GatherKernel::gather(const Launch& launch) const {
  // Checked first, so that the error does not depend on which thread meets one.
  for (const Index position : std::span(launch.input<Index>(index), index_count_)) {
    if (position < -axis_size_ || position >= axis_size_) {
      fail<InputError>("the index {} is outside the range [{}, {}]", position, -axis_size_,
                       axis_size_ - 1);
    }
  }

  const LoopNest::Offsets& steps = slices_.innermost().strides;
  const auto copy_run = [&](Range run, LoopNest::Offsets offsets) {
    for (std::int64_t slice = run.first; slice < run.end(); ++slice) {
      const Index position = *reinterpret_cast<const Index*>(launch.input(index) + offsets[index]);
      const std::byte* source = launch.input(data) + offsets[data] +
                                (position < 0 ? position + axis_size_ : position) * axis_stride_;
      std::byte* destination = launch.output() + slice * slice_bytes_;

      if (slice_copy_) {
        slice_copy_->run(source, destination);
      } else {
        std::memcpy(destination, source, slice_bytes_);
      }
      offsets[data] += steps[data];
      offsets[index] += steps[index];
    }
  };
  work_.run([&](Range range, int /*slot*/) { slices_.for_each_run(range, copy_run); });
}

}  // namespace headrace::cpu
