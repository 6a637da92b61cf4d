#include "cpu/resize/resample.h"

#include <cstring>

#include "base/elements.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

template <std::int64_t bytes>
void select_elements(std::span<const std::int32_t> indices, const std::byte* source,
                     std::byte* target) {
  for (const std::int32_t index : indices) {
    std::memcpy(target, source + index * bytes, bytes);
    target += bytes;
  }
}

bool skips_inputs(const ResampleAxis& axis, std::int64_t outputs) {
  const auto jumps = [](std::int32_t from, std::int32_t to) { return to < from || to > from + 1; };

  for (std::int64_t tap = 0; tap < axis.taps; ++tap) {
    const std::span indices = std::span(axis.indices).subspan(tap * outputs, outputs);
    if (std::ranges::adjacent_find(indices, jumps) != indices.end()) {
      return true;
    }
  }
  return false;
}

}  // namespace

ResampleKernel::ResampleKernel(const ResampleParameters& parameters, const Operands& operands)
    : routines_(&simd::tap_routines()),
      element_bytes_(static_cast<std::int64_t>(size_of(operands.output().dtype))),
      copy_(copy_routine(element_bytes_)),
      interpolates_(parameters.interpolates),
      axes_(parameters.axes),
      sizes_(operands.output().shape),
      strides_(operands.input(0).strides) {
  if (parameters.has_nhwc && axes_[axes_.size() - 2].taps > 0) {
    channels_ = sizes_.back();
    axes_.pop_back();
  }

  if (!axes_.empty() && axes_.back().taps > 0) {
    take_columns(operands.input(0).shape);
  } else {
    const auto joins_row = [&](std::size_t axis) {
      return axes_[axis].taps == 0 && (sizes_[axis] == 1 || strides_[axis] == output_width_);
    };
    for (; !axes_.empty() && joins_row(axes_.size() - 1); axes_.pop_back()) {
      output_width_ *= sizes_[axes_.size() - 1];
    }
    input_width_ = columns_.end_inside = output_width_;
  }
  sizes_.resize(axes_.size());

  double blended_rows = 1;
  for (const ResampleAxis& axis : axes_) {
    blended_rows *= static_cast<double>(std::max<std::int64_t>(axis.taps, 1));
  }
  const double cycles =
      30 + 0.25 * blended_rows * static_cast<double>(input_width_ * channels_) +
      static_cast<double>(columns_.taps * output_width_ * divide_up(channels_, 8));
  rows_ = SharedWork(operands.output().element_count() == 0 ? 0 : element_count(sizes_), cycles,
                     operands.threads);
}

void ResampleKernel::take_columns(const Shape& input) {
  const std::size_t axis = axes_.size() - 1;
  columns_ = std::move(axes_[axis]);
  axes_.pop_back();

  input_width_ = input[axis];
  output_width_ = sizes_[axis];
  column_stride_ = input_width_ == 1 ? channels_ : strides_[axis];
  reads_neighbours_ = column_stride_ == 1 && channels_ == 1 && element_bytes_ == float_bytes &&
                      !skips_inputs(columns_, output_width_);
}

std::int64_t ResampleKernel::scratch_floats() const {
  return interpolates_ && columns_.taps > 0 ? whole_lines(input_width_ * channels_) + line_floats
                                            : 0;
}

std::size_t ResampleKernel::workspace_bytes() const {
  return rows_.threads() * scratch_floats() * float_bytes;
}

void ResampleKernel::launch(const Launch& launch) const {
  rows_.run([&](Range rows, int slot) {
    Shape position = index_at(rows.first, sizes_);

    for (std::int64_t row = rows.first; row < rows.end(); advance_index(position, sizes_)) {
      std::byte* target = launch.output() + row * row_bytes();
      std::int64_t count = 1;

      if (!is_inside(position)) {
        fill(launch, {0, output_width_}, target);
        ++row;
        continue;
      }

      if (interpolates_) {
        interpolate_row(launch.input<float>(0), position,
                        reinterpret_cast<float*>(launch.workspace) + slot * scratch_floats(),
                        reinterpret_cast<float*>(target));
      } else {
        count = select_rows(launch.input(0), position, rows.end() - row, target);
      }

      for (const std::int64_t end = row + count; row < end; ++row, target += row_bytes()) {
        fill(launch, {0, columns_.first_inside}, target);
        fill(launch, Range::between(columns_.end_inside, output_width_), target);
      }
    }
  });
}

void ResampleKernel::fill(const Launch& launch, Range columns, std::byte* row) const {
  if (columns.count > 0) {
    copy_({1, columns.count * channels_}, {launch.input(1), 0, 0},
          {row + columns.first * channels_ * element_bytes_, row_bytes(), element_bytes_});
  }
}

bool ResampleKernel::is_inside(const Shape& position) const {
  for (std::size_t index = 0; index < axes_.size(); ++index) {
    const ResampleAxis& axis = axes_[index];
    if (axis.taps > 0 &&
        (position[index] < axis.first_inside || position[index] >= axis.end_inside)) {
      return false;
    }
  }
  return true;
}

const std::byte* ResampleKernel::nearest_row(const std::byte* input, const Shape& position) const {
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    const std::int64_t index =
        axes_[axis].taps == 0 ? position[axis] : axes_[axis].indices[position[axis]];
    input += index * strides_[axis] * element_bytes_;
  }
  return input;
}

std::int64_t ResampleKernel::select_rows(const std::byte* input, Shape& position,
                                         std::int64_t most_rows, std::byte* target) const {
  const std::byte* source = nearest_row(input, position);
  if (axes_.empty() || axes_.back().taps == 0) {
    select_row(source, 1, target);
    return 1;
  }

  const ResampleAxis& axis = axes_.back();
  const std::span indices = std::span(axis.indices).first(axis.end_inside);
  const std::int64_t first = position.back();
  const std::int64_t end = std::min(std::ssize(indices), first + most_rows);
  const std::int64_t stride = strides_[axes_.size() - 1] * element_bytes_;

  for (std::int64_t row = first, next = 0; row < end; row = next) {
    for (next = row + 1; next < end && indices[next] == indices[row];) {
      ++next;
    }
    select_row(source + (indices[row] - indices[first]) * stride, next - row,
               target + (row - first) * row_bytes());
  }
  position.back() = end - 1;
  return end - first;
}

void ResampleKernel::select_row(const std::byte* source, std::int64_t copies,
                                std::byte* target) const {
  if (reads_neighbours_) {
    routines_->repeat(columns_.indices, copies, reinterpret_cast<const float*>(source),
                      reinterpret_cast<float*>(target));
    return;
  }

  if (columns_.taps == 0) {
    std::memcpy(target, source, output_width_ * element_bytes_);
  } else if (channels_ > 1 || column_stride_ != 1) {
    const std::int64_t pixel_bytes = channels_ * element_bytes_;
    for (std::byte* pixel = target; const std::int32_t index : columns_.indices) {
      std::memcpy(pixel, source + index * column_stride_ * element_bytes_, pixel_bytes);
      pixel += pixel_bytes;
    }
  } else if (element_bytes_ == 1) {
    select_elements<1>(columns_.indices, source, target);
  } else if (element_bytes_ == 2) {
    select_elements<2>(columns_.indices, source, target);
  } else if (element_bytes_ == 4) {
    select_elements<4>(columns_.indices, source, target);
  } else {
    select_elements<8>(columns_.indices, source, target);
  }

  for (std::int64_t copy = 1; copy < copies; ++copy) {
    std::memcpy(target + copy * row_bytes(), target, row_bytes());
  }
}

void ResampleKernel::interpolate_row(const float* input, const Shape& position, float* scratch,
                                     float* target) const {
  float* sums = columns_.taps > 0 ? scratch : target;
  const bool has_gaps = column_stride_ != channels_;

  if (columns_.taps > 0 && !has_gaps) {
    bool continues = false;
    blend_rows(input, position, 0, 1, [&](const float* row, float weight) {
      routines_->multiply_add_padded(input_width_ * channels_, weight, row, sums,
                                     std::exchange(continues, true));
    });
  } else {
    const std::int64_t run = has_gaps ? 1 : input_width_;
    std::fill_n(sums, input_width_ * channels_, 0.0F);
    blend_rows(input, position, 0, 1, [&](const float* row, float weight) {
      for (std::int64_t column = 0; column < input_width_; column += run) {
        routines_->multiply_add(run * channels_, weight, row + column * column_stride_,
                                sums + column * channels_);
      }
    });
  }

  if (columns_.taps == 0) {
    return;
  }

  const simd::TapTables tables{columns_.taps, output_width_, columns_.indices.data(),
                               columns_.weights.data()};
  if (channels_ > 1) {
    routines_->interpolate_pixels(tables, channels_, sums, target);
  } else if (reads_neighbours_) {
    routines_->interpolate_neighbours(tables, sums, target);
  } else {
    routines_->interpolate(tables, sums, target);
  }
}

template <class Add>
void ResampleKernel::blend_rows(const float* input, const Shape& position, std::size_t axis,
                                float weight, const Add& add) const {
  for (; axis < axes_.size() && axes_[axis].taps == 0; ++axis) {
    input += position[axis] * strides_[axis];
  }
  if (axis == axes_.size()) {
    add(input, weight);
    return;
  }

  const ResampleAxis& table = axes_[axis];
  for (std::int64_t tap = 0; tap < table.taps; ++tap) {
    const std::int64_t entry = tap * sizes_[axis] + position[axis];
    blend_rows(input + table.indices[entry] * strides_[axis], position, axis + 1,
               weight * table.weights[entry], add);
  }
}

}  // namespace headrace::cpu
