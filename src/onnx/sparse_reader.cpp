#include "onnx/sparse_reader.h"

#include <algorithm>

#include "base/data_types.h"
#include "base/elements.h"
#include "base/errors.h"
#include "base/memory.h"
#include "onnx/schema.h"
#include "onnx/tensor_reader.h"
#include "onnx/wire.h"

namespace headrace::onnx {
namespace {

Layout read_dense_layout(std::string_view bytes, DataType dtype) {
  Shape shape;
  for (Message message(bytes); const auto field = message.next();) {
    if (field->number<SparseTensorField>() == SparseTensorField::dims) {
      field->for_each_number(WireType::varint, [&](std::uint64_t size) {
        shape.push_back(static_cast<std::int64_t>(size));
      });
    }
  }

  try {
    return Layout::dense(dtype, shape);
  } catch (const InputError& error) {
    throw ModelError(error.what());
  }
}

/// Each value's position in row-major order. The indices are those, or a row of coordinates each.
std::vector<std::int64_t> find_positions(const Tensor& indices, std::int64_t count,
                                         const Layout& dense) {
  const bool is_flat = indices.shape() == Shape{count};
  if (!is_signed_integer(indices.dtype()) ||
      (!is_flat && indices.shape() != Shape{count, std::ssize(dense.shape)})) {
    fail<ModelError>("indices of {}{} do not fit {} values in {}", indices.dtype(),
                     to_string(indices.shape()), count, to_string(dense));
  }

  const Shape sizes = is_flat ? Shape{dense.element_count()} : dense.shape;
  const std::vector<std::int64_t> coordinates = read_integers(indices);
  auto coordinate = coordinates.begin();

  std::vector<std::int64_t> positions(count);
  for (std::int64_t& position : positions) {
    for (const std::int64_t size : sizes) {
      if (*coordinate < 0 || *coordinate >= size) {
        fail<ModelError>("the index {} lies outside {}", *coordinate, to_string(dense));
      }
      position = position * size + *coordinate++;
    }
  }

  std::vector<std::int64_t> sorted = positions;
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    fail<ModelError>("element {} is given twice", *twice);
  }
  return positions;
}

}  // namespace

Tensor read_sparse_tensor_message(std::string_view bytes, Storage& storage) {
  const auto read_part = [&](SparseTensorField number, std::string_view name) {
    const std::optional<Field> field = find_field(bytes, number);
    if (!field) {
      fail<ModelError>("the sparse tensor has no {}", name);
    }
    return read_tensor_message(field->bytes(), storage);
  };

  const Tensor values = read_part(SparseTensorField::values, "values");
  const Layout layout = read_dense_layout(bytes, values.dtype());

  const std::int64_t count = values.element_count();
  const std::vector<std::int64_t> positions =
      count == 0 ? std::vector<std::int64_t>()
                 : find_positions(read_part(SparseTensorField::indices, "indices"), count, layout);

  const std::shared_ptr<void> memory = allocate_pages(layout.byte_count());
  auto* elements = static_cast<std::byte*>(memory.get());
  std::fill_n(elements, layout.byte_count(), std::byte());

  const std::size_t size = size_of(layout.dtype);
  for (std::size_t index = 0; index < positions.size(); ++index) {
    std::copy_n(static_cast<const std::byte*>(values.data()) + index * size, size,
                elements + positions[index] * size);
  }
  return {layout.dtype, layout.shape, layout.strides, elements, memory};
}

}  // namespace headrace::onnx
