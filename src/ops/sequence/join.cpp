#include "ops/sequence/join.h"

#include "base/elements.h"
#include "base/errors.h"
#include "graph/shapes.h"

namespace headrace {
namespace {

Shape erased(Shape shape, std::size_t axis) {
  std::copy(shape.begin() + axis + 1, shape.end(), shape.begin() + axis);
  shape.pop_back();
  return shape;
}

Shape with_one_at(Shape shape, std::size_t axis) {
  shape.push_back(1);
  std::rotate(shape.begin() + axis, shape.end() - 1, shape.end());
  return shape;
}

}  // namespace

Tensor part_of(const Tensor& tensor, std::size_t axis, std::int64_t first, std::int64_t count) {
  Shape shape = tensor.shape();
  shape[axis] = count;

  const auto step_bytes =
      tensor.strides()[axis] * static_cast<std::int64_t>(size_of(tensor.dtype()));
  return {tensor.dtype(), shape, tensor.strides(),
          static_cast<std::byte*>(tensor.data()) + first * step_bytes, tensor.owner()};
}

Tensor without_axis(const Tensor& tensor, std::size_t axis) {
  return {tensor.dtype(), erased(tensor.shape(), axis), erased(tensor.strides(), axis),
          tensor.data(), tensor.owner()};
}

Tensor concatenate(const std::vector<Tensor>& pieces, std::int64_t axis) {
  if (pieces.empty()) {
    fail<InputError>("an empty sequence cannot be joined");
  }

  Shape shape = pieces.front().shape();
  const std::size_t joined = resolve_axis(axis, shape.size());
  shape[joined] = 0;

  for (const Tensor& piece : pieces) {
    if (piece.shape().size() != shape.size() ||
        erased(piece.shape(), joined) != erased(shape, joined)) {
      fail<InputError>("the shapes {} and {} cannot be joined along axis {}",
                       to_string(pieces.front().shape()), to_string(piece.shape()), axis);
    }
    shape[joined] += piece.shape()[joined];
  }

  Tensor result = Tensor::empty(pieces.front().dtype(), shape);
  const std::int64_t rows = element_count({shape.begin(), shape.begin() + joined});
  const auto row_bytes = [&](const Tensor& tensor) {
    return rows == 0 ? 0 : tensor.element_count() / rows * size_of(tensor.dtype());
  };

  auto* column = static_cast<std::byte*>(result.data());
  for (const Tensor& piece : pieces) {
    const Tensor dense = piece.is_contiguous() ? piece : deep_copy(piece);
    const std::size_t bytes = row_bytes(piece);

    for (std::int64_t row = 0; bytes > 0 && row < rows; ++row) {
      std::copy_n(static_cast<const std::byte*>(dense.data()) + row * bytes, bytes,
                  column + row * row_bytes(result));
    }
    column += bytes;
  }
  return result;
}

Tensor stack(std::vector<Tensor> pieces, std::int64_t axis) {
  for (Tensor& piece : pieces) {
    const std::size_t added = resolve_axis(axis, piece.shape().size() + 1);
    piece = {piece.dtype(), with_one_at(piece.shape(), added), with_one_at(piece.strides(), added),
             piece.data(), piece.owner()};
  }
  return concatenate(pieces, axis);
}

}  // namespace headrace
