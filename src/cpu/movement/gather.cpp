#include "cpu/movement/gather.h"

#include <array>
#include <cstring>
#include <span>

namespace headrace::cpu {
namespace {

enum Operand : std::uint8_t { data, index };

/// One instruction, where `memcpy` of a size that is not known is a call.
template <std::size_t bytes>
struct FixedCopy {
  void operator()(const std::byte* source, std::byte* destination) const {
    std::memcpy(destination, source, bytes);
  }
};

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

  const std::array strides = {byte_strides(input, input.rank())};
  axis_size_ = input.shape[axis];
  axis_stride_ = strides[0][axis];
  rows_ = LoopNest(axes_between(input.shape, 0, axis), strides);

  const double cycles_per_slice = slice_bytes_ <= 8 ? 2 : 10;
  work_ = SharedWork(slice_bytes_ == 0 ? 0 : rows_.count() * index_count_,
                     cycles_per_slice + 0.2 * static_cast<double>(slice_bytes_), operands.threads);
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
  const std::int64_t read = rows_.count() == 1 ? launch.share.of(index_count_) : index_count_;
  require_in_range(std::span(launch.input<Index>(index), read), axis_size_);

  if (slice_copy_) {
    copy_slices<Index>(launch, [&](const std::byte* source, std::byte* destination) {
      slice_copy_->run(source, destination);
    });
  } else if (slice_bytes_ == sizeof(float)) {
    copy_slices<Index>(launch, FixedCopy<sizeof(float)>());
  } else if (slice_bytes_ == sizeof(std::int64_t)) {
    copy_slices<Index>(launch, FixedCopy<sizeof(std::int64_t)>());
  } else {
    copy_slices<Index>(launch, [&](const std::byte* source, std::byte* destination) {
      std::memcpy(destination, source, slice_bytes_);
    });
  }
}

template <class Index, class Copy>
void GatherKernel::copy_slices(const Launch& launch, const Copy& copy) const {
  const auto copy_block = [&](Range rows, Range columns) {
    rows_.for_each_run(rows, [&](Range run, const LoopNest::Offsets& offsets) {
      // Locals, since a store of bytes could change any member for all that the compiler knows.
      const std::int64_t row_stride = rows_.innermost().strides[0];
      const std::int64_t axis_size = axis_size_;
      const std::int64_t axis_stride = axis_stride_;
      const std::int64_t slice_bytes = slice_bytes_;

      const std::span indices(launch.input<Index>(index) + columns.first, columns.count);
      const std::byte* source = launch.input(data) + offsets[0];
      std::byte* destination =
          launch.output() + (run.first * index_count_ + columns.first) * slice_bytes;

      for (std::int64_t row = 0; row < run.count; ++row) {
        for (const std::int64_t position : indices) {
          const std::int64_t from_start = position < 0 ? position + axis_size : position;
          copy(source + row * row_stride + from_start * axis_stride, destination);
          destination += slice_bytes;
        }
      }
    });
  };
  work_.within(launch.share).run([&](Range slices, int /*slot*/) {
    for_each_block(slices, index_count_, copy_block);
  });
}

}  // namespace headrace::cpu
