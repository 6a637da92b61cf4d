#include "ops/sequence/join.h"

#include "base/elements.h"
#include "base/errors.h"
#include "base/splice.h"
#include "graph/shapes.h"

namespace headrace {

Tensor part_of(const Tensor& tensor, std::size_t axis, std::int64_t first, std::int64_t count) {
  Shape shape = tensor.shape();
  shape[axis] = count;

  const auto step_bytes =
      tensor.strides()[axis] * static_cast<std::int64_t>(size_of(tensor.dtype()));
  return {tensor.dtype(), shape, tensor.strides(),
          static_cast<std::byte*>(tensor.data()) + first * step_bytes, tensor.owner()};
}

Tensor without_axis(const Tensor& tensor, std::size_t axis) {
  return {tensor.dtype(), spliced(tensor.shape(), axis, 1), spliced(tensor.strides(), axis, 1),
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
        spliced(piece.shape(), joined, 1) != spliced(shape, joined, 1)) {
      fail<InputError>("the shapes {} and {} cannot be joined along axis {}",
                       to_string(pieces.front().shape()), to_string(piece.shape()), axis);
    }
    shape[joined] += piece.shape()[joined];
  }

  Tensor result = Tensor::empty(pieces.front().dtype(), shape);
  std::int64_t first = 0;
  for (const Tensor& piece : pieces) {
    const Tensor place = part_of(result, joined, first, piece.shape()[joined]);
    copy_elements(piece, static_cast<std::byte*>(place.data()), place.strides());
    first += piece.shape()[joined];
  }
  return result;
}

Tensor stack(std::vector<Tensor> pieces, std::int64_t axis) {
  for (Tensor& piece : pieces) {
    const std::size_t added = resolve_axis(axis, piece.shape().size() + 1);
    piece = {piece.dtype(), spliced(piece.shape(), added, 0, {1}),
             spliced(piece.strides(), added, 0, {1}), piece.data(), piece.owner()};
  }
  return concatenate(pieces, axis);
}

}  // namespace headrace
