#include "ops/neural/indexed_max_pool.h"

#include "base/data_types.h"
#include "base/elements.h"
#include "primitives/scalar/math.h"

namespace headrace {

/// Neighbouring outputs along the last axis, with the best that each has seen.
template <class T>
struct IndexedMaxPoolKernel::Strip {
  static constexpr std::int64_t most_columns = 128;

  Range columns;
  T* maxima;
  std::array<std::int64_t, most_columns> indices;
  Pacer pacer;
};

IndexedMaxPoolKernel::IndexedMaxPoolKernel(const IndexedMaxPoolParameters& parameters,
                                           const Operands& operands)
    : window_(parameters.window),
      output_(operands.output()),
      input_strides_(dense_strides(operands.input(0).shape)),
      index_strides_(input_strides_),
      threads_(operands) {
  // The order concerns only the spatial axes.
  if (parameters.is_column_major) {
    std::int64_t stride = 1;
    for (std::size_t axis = 0; axis < window_.size(); ++axis) {
      index_strides_[2 + axis] = stride;
      stride *= window_[axis].input;
    }
  }
}

void IndexedMaxPoolKernel::launch(const Launch& launch) const {
  const std::int64_t width = output_.shape.back();
  double cycles = work_of(4, width);
  for (const WindowAxis& axis : window_) {
    cycles *= static_cast<double>(std::min(axis.taps, axis.input));
  }

  const std::int64_t rows = width == 0 ? 0 : output_.element_count() / width;
  threads_.share(rows, cycles, [&](Range some, int /*slot*/) {
    switch (output_.dtype) {
      case DataType::float32:
        return pool_rows<float>(launch, some);
      case DataType::float64:
        return pool_rows<double>(launch, some);
      case DataType::int8:
        return pool_rows<std::int8_t>(launch, some);
      default:
        return pool_rows<std::uint8_t>(launch, some);
    }
  });
}

template <class T>
void IndexedMaxPoolKernel::pool_rows(const Launch& launch, Range rows) const {
  const std::int64_t width = output_.shape.back();
  Strip<T> strip;

  const Shape sizes(output_.shape.begin(), output_.shape.end() - 1);
  Shape position = index_at(rows.first, sizes);

  for (std::int64_t row = rows.first; row < rows.end(); ++row, advance_index(position, sizes)) {
    const std::int64_t plane = (position[0] * output_.shape[1] + position[1]) * input_strides_[1];

    for (std::int64_t first = 0; first < width; first += strip.most_columns) {
      strip.columns = {first, std::min(strip.most_columns, width - first)};
      strip.maxima = launch.output<T>() + row * width + first;
      std::fill_n(strip.maxima, strip.columns.count, std::numeric_limits<T>::lowest());
      std::fill_n(strip.indices.begin(), strip.columns.count, -1);

      visit_taps(strip, position, 0, launch.input<T>(0) + plane, plane);
      if (launch.outputs.size() > 1) {
        std::copy_n(strip.indices.begin(), strip.columns.count,
                    launch.output<std::int64_t>(1) + row * width + first);
      }
    }
  }
}

template <class T>
void IndexedMaxPoolKernel::visit_taps(Strip<T>& strip, const Shape& position, std::size_t axis,
                                      const T* input, std::int64_t index) const {
  if (axis + 1 == window_.size()) {
    take_row(strip, input, index);
    return;
  }

  // It never walks the padding, which may be far larger than any tensor.
  const Range taps = taps_inside(window_[axis], position[2 + axis]);
  for (std::int64_t tap = taps.first; tap < taps.end(); ++tap) {
    const std::int64_t place = window_[axis].locate(position[2 + axis], tap);
    visit_taps(strip, position, axis + 1, input + place * input_strides_[2 + axis],
               index + place * index_strides_[2 + axis]);
  }
}

template <class T>
void IndexedMaxPoolKernel::take_row(Strip<T>& strip, const T* input, std::int64_t index) const {
  const WindowAxis axis = window_.back();
  const std::int64_t index_stride = index_strides_.back();
  const Range columns = strip.columns;
  strip.pacer.advance(columns.count * std::min(axis.taps, axis.input));

  for (std::int64_t column = 0; column < columns.count; ++column) {
    const Range taps = taps_inside(axis, columns.first + column);
    std::int64_t place = axis.locate(columns.first + column, taps.first);
    T best = strip.maxima[column];
    std::int64_t best_index = strip.indices[column];

    for (std::int64_t tap = 0; tap < taps.count; ++tap, place += axis.dilation) {
      const T value = input[place];
      const std::int64_t own_index = index + place * index_stride;

      if (best_index < 0 || (scalar::is_nan(value) && !scalar::is_nan(best))) [[unlikely]] {
        best = value;
        best_index = own_index;
      }

      // No branch, which would often be guessed wrong.
      best_index += (own_index - best_index) & -std::int64_t{value > best};
      best = std::max(best, value);
    }
    strip.maxima[column] = best;
    strip.indices[column] = best_index;
  }
}

}  // namespace headrace
