#include "ops/neural/indexed_max_pool.h"

#include "base/data_types.h"
#include "base/elements.h"
#include "ops/math/total_order.h"
#include "platform/wide_vectors.h"

namespace headrace {

/// Neighbouring outputs along the last axis, with the best that each has seen.
template <class T>
struct IndexedMaxPoolKernel::Strip {
  static constexpr std::int64_t most_columns = 128;

  const T* input;
  Range columns;
  std::array<OrderKey<T>, most_columns> keys;

  /// In the input. It is -1 for a window that has seen nothing.
  std::array<std::int64_t, most_columns> offsets;
  Pacer pacer;

  /// Shows some of the outputs one element each. They have a vector lane each, and no branch, which
  /// would often be guessed wrong.
  void compare(Range some, std::int64_t first_offset, auto stride) {
    const T* seen = input + first_offset;

    HEADRACE_INDEPENDENT_ROUNDS
    for (std::int64_t index = 0; index < some.count; ++index) {
      const std::int64_t column = some.first + index;
      const OrderKey<T> key = order_key(seen[index * stride]);
      const OrderKey<T> best = keys[column];

      const std::int64_t change = first_offset + index * stride - offsets[column];
      offsets[column] += change & -std::int64_t{key > best};
      keys[column] = std::max(key, best);
    }
  }
};

IndexedMaxPoolKernel::IndexedMaxPoolKernel(const IndexedMaxPoolParameters& parameters,
                                           const Operands& operands)
    : window_(parameters.window),
      output_(operands.output()),
      input_strides_(dense_strides(operands.input(0).shape)),
      is_column_major_(parameters.is_column_major),
      threads_(operands) {}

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
  strip.input = launch.input<T>(0);

  const Shape sizes(output_.shape.begin(), output_.shape.end() - 1);
  Shape position = index_at(rows.first, sizes);

  for (std::int64_t row = rows.first; row < rows.end(); ++row, advance_index(position, sizes)) {
    const std::int64_t plane = (position[0] * output_.shape[1] + position[1]) * input_strides_[1];

    for (std::int64_t first = 0; first < width; first += strip.most_columns) {
      strip.columns = {first, std::min(strip.most_columns, width - first)};
      const std::span offsets(strip.offsets.data(), strip.columns.count);
      std::fill_n(strip.keys.begin(), offsets.size(), std::numeric_limits<OrderKey<T>>::min());
      std::ranges::fill(offsets, -1);
      visit_taps(strip, position, 0, plane);

      std::ranges::transform(
          offsets, launch.output<T>() + row * width + first, [&](std::int64_t offset) {
            return offset < 0 ? std::numeric_limits<T>::lowest() : strip.input[offset];
          });
      if (launch.outputs.size() > 1) {
        write_indices(offsets, launch.output<std::int64_t>(1) + row * width + first);
      }
    }
  }
}

void IndexedMaxPoolKernel::write_indices(std::span<const std::int64_t> offsets,
                                         std::int64_t* indices) const {
  if (!is_column_major_) {
    std::ranges::copy(offsets, indices);
    return;
  }

  // The order concerns only the spatial axes.
  std::ranges::transform(offsets, indices, [&](std::int64_t offset) {
    if (offset < 0) {
      return offset;
    }

    std::int64_t index = 0;
    for (std::size_t axis = window_.size(); axis-- > 0; offset /= window_[axis].input) {
      index = index * window_[axis].input + offset % window_[axis].input;
    }
    return offset * input_strides_[1] + index;
  });
}

template <class T>
void IndexedMaxPoolKernel::visit_taps(Strip<T>& strip, const Shape& position, std::size_t axis,
                                      std::int64_t offset) const {
  if (axis + 1 == window_.size()) {
    take_row(strip, offset);
    return;
  }

  // It never walks the padding, which may be far larger than any tensor.
  const Range taps = taps_inside(window_[axis], position[2 + axis]);
  for (std::int64_t tap = taps.first; tap < taps.end(); ++tap) {
    const std::int64_t place = window_[axis].locate(position[2 + axis], tap);
    visit_taps(strip, position, axis + 1, offset + place * input_strides_[2 + axis]);
  }
}

template <class T>
void IndexedMaxPoolKernel::take_row(Strip<T>& strip, std::int64_t offset) const {
  const WindowAxis axis = window_.back();
  const Range columns = strip.columns;
  strip.pacer.advance(columns.count * std::min(axis.taps, axis.input));

  const auto take = [&](Range some, Range taps, auto stride) {
    for (std::int64_t tap = taps.first; tap < taps.end(); ++tap) {
      strip.compare(some, offset + axis.locate(columns.first + some.first, tap), stride);
    }
  };

  // A window that reaches into the padding goes alone.
  const auto take_if_at_edge = [&](std::int64_t column) {
    const Range taps = taps_inside(axis, columns.first + column);
    if (taps.count < axis.taps) {
      take({column, 1}, taps, 0);
    }
    return taps.count < axis.taps;
  };

  std::int64_t first = 0;
  std::int64_t end = columns.count;
  while (first < end && take_if_at_edge(first)) {
    ++first;
  }
  while (first < end && take_if_at_edge(end - 1)) {
    --end;
  }
  if (first == end) {
    return;
  }

  // The compiler makes vectors only for a stride that it knows.
  const Range inside = Range::between(first, end);
  const Range taps{0, axis.taps};
  if (axis.stride == 1) {
    with_wide_vectors([&] { take(inside, taps, std::integral_constant<std::int64_t, 1>()); });
  } else if (axis.stride == 2) {
    with_wide_vectors([&] { take(inside, taps, std::integral_constant<std::int64_t, 2>()); });
  } else {
    take(inside, taps, axis.stride);
  }
}

}  // namespace headrace
