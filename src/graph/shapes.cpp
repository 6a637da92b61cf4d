#include "graph/shapes.h"

#include <fmt/ranges.h>

#include "base/errors.h"

namespace headrace {

std::size_t resolve_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) {
    fail<InputError>("axis {} is out of range for a tensor of rank {}", axis, rank);
  }
  return axis < 0 ? axis + count : axis;
}

PerAxis<bool> mark_axes(std::span<const Dim> axes, std::size_t rank) {
  PerAxis<bool> marks;
  marks.resize(rank, false);

  for (const Dim& axis : axes) {
    bool& mark = marks[resolve_axis(axis.value(), rank)];
    if (mark) {
      fail<InputError>("axis {} is named twice", axis.value());
    }
    mark = true;
  }
  return marks;
}

Dim require_equal(const Dim& left, const Dim& right, std::string_view what) {
  if (surely_differ(left, right)) {
    fail<InputError>("{} must be equal, but are {} and {}", what, left.value(), right.value());
  }
  return right.is_number() || left.is_unknown() ? right : left;
}

void require_rank(const Dims& shape, std::size_t rank, std::string_view what) {
  if (shape.size() != rank) {
    fail<InputError>("{} must have rank {}, but has the shape {}", what, rank, to_string(shape));
  }
}

Dims broadcast(const Dims& left, const Dims& right) {
  const bool left_is_longer = left.size() >= right.size();
  const Dims& shorter = left_is_longer ? right : left;
  Dims result = left_is_longer ? left : right;

  Dim* size = result.end() - shorter.size();
  for (const Dim& other : shorter) {
    if (surely_differ(*size, other) && *size != 1 && other != 1) {
      fail<InputError>("the shapes {} and {} do not broadcast", to_string(left), to_string(right));
    }
    *size = broadcast(*size, other);
    ++size;
  }
  return result;
}

void require_broadcast_to(const Dims& operand, const Dims& shape) {
  bool fits = operand.size() <= shape.size();
  for (std::size_t axis = 0; fits && axis < operand.size(); ++axis) {
    const Dim& size = shape[shape.size() - operand.size() + axis];
    fits = operand[axis] == 1 || !surely_differ(operand[axis], size);
  }

  if (!fits) {
    fail<InputError>("the shape {} does not broadcast to {}", to_string(operand), to_string(shape));
  }
}

Dims axes_of(const Dims& shape, std::size_t first, std::size_t last) {
  return {shape.begin() + first, shape.begin() + last};
}

Dims flattened(const Dims& shape, std::size_t axis) {
  return {product(std::span(shape).first(axis)), product(std::span(shape).subspan(axis))};
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) {
    result = result * dim;
  }
  return result;
}

bool are_numbers(std::span<const Dim> dims) {
  return std::ranges::all_of(dims, &Dim::is_number);
}

Shape to_shape(const Dims& dims) {
  Shape shape;
  for (const Dim& dim : dims) {
    shape.push_back(dim.value());
  }
  return shape;
}

std::vector<std::int64_t> to_integers(std::span<const Dim> dims) {
  std::vector<std::int64_t> integers(dims.size());
  std::ranges::transform(dims, integers.begin(), &Dim::value);
  return integers;
}

Dims to_dims(const Shape& shape) {
  return {shape.begin(), shape.end()};
}

std::string to_string(const Dims& dims) {
  std::vector<std::string> sizes;
  for (const Dim& dim : dims) {
    sizes.push_back(to_string(dim));
  }
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

}  // namespace headrace
