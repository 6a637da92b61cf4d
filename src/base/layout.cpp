#include "base/layout.h"

#include <fmt/ranges.h>

#include <cstdlib>

#include "base/errors.h"

namespace headrace {
namespace {

/// Far more than any machine holds, and low enough that byte counts and their sums cannot overflow.
constexpr std::int64_t max_element_count = std::int64_t{1} << 48;

}  // namespace

std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    count *= size;
  }
  return count;
}

void check_sizes(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) {
      fail<InputError>("the shape {} has a negative size", to_string(shape));
    }
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(size, 1), &count) ||
        count > max_element_count) {
      fail<InputError>("the shape {} is too large", to_string(shape));
    }
  }
}

Strides dense_strides(const Shape& shape) {
  check_sizes(shape);

  Strides strides = shape;
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

bool is_dense(const Shape& shape, const Strides& strides) {
  std::int64_t expected = 1;
  bool dense = true;

  for (std::size_t axis = shape.size(); axis-- > 0;) {
    dense = dense && (shape[axis] == 1 || strides[axis] == expected);
    expected *= shape[axis];
  }
  return dense || expected == 0;
}

Layout Layout::dense(DataType dtype, const Shape& shape) {
  return {.dtype = dtype, .shape = shape, .strides = dense_strides(shape)};
}

std::int64_t Layout::element_count() const {
  return headrace::element_count(shape);
}

std::size_t Layout::byte_count() const {
  return static_cast<std::size_t>(element_count()) * size_of(dtype);
}

std::int64_t Layout::spanned_elements() const {
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    count += std::abs((shape[axis] - 1) * strides[axis]);
  }
  return count;
}

bool Layout::is_dense() const {
  return headrace::is_dense(shape, strides);
}

Layout broadcast_to(const Layout& layout, const Shape& shape) {
  Layout view = layout;
  view.shape = shape;
  view.strides = {};
  view.strides.resize(shape.size() - layout.rank(), 0);

  for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
    view.strides.push_back(layout.shape[axis] == 1 ? 0 : layout.strides[axis]);
  }
  return view;
}

Layout permuted(const Layout& layout, const PerAxis<std::int64_t>& order) {
  Layout view = layout;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    view.shape[axis] = layout.shape[order[axis]];
    view.strides[axis] = layout.strides[order[axis]];
  }
  return view;
}

std::optional<Layout> reshaped(const Layout& layout, const Shape& shape) {
  Layout view = Layout::dense(layout.dtype, shape);
  view.byte_offset = layout.byte_offset;
  if (layout.is_dense()) {
    return view;
  }

  // From the innermost axis out, the old axes form runs of evenly spaced elements. Each new axis
  // must take its size out of a single run.
  std::size_t old_axis = layout.rank();
  std::int64_t run_length = 1;
  std::int64_t run_stride = 1;

  for (std::size_t axis = shape.size(); axis-- > 0;) {
    while (run_length % shape[axis] != 0) {
      --old_axis;
      if (run_length == 1) {
        run_stride = layout.strides[old_axis];
      } else if (layout.shape[old_axis] != 1 &&
                 layout.strides[old_axis] != run_stride * run_length) {
        return std::nullopt;
      }
      run_length *= layout.shape[old_axis];
    }

    view.strides[axis] = run_stride;
    run_stride *= shape[axis];
    run_length /= shape[axis];
  }
  return view;
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

std::string to_string(const Layout& layout) {
  return fmt::format("{}{}", layout.dtype, to_string(layout.shape));
}

}  // namespace headrace
