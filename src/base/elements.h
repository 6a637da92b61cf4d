#pragma once

#include <cstdint>
#include <vector>

#include "base/checkpoint.h"
#include "base/layout.h"
#include "base/range.h"
#include "headrace/tensor.h"

// Plain access to a tensor's elements on the host, for small tensors and rare operators.

namespace headrace {

/// The index of a dense tensor's element with that number.
inline Shape index_at(std::int64_t number, Shape shape) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const std::int64_t size = shape[axis];
    shape[axis] = number % size;
    number /= size;
  }
  return shape;
}

/// To the next in row-major order, and from the last to the first.
inline void advance_index(Shape& index, const Shape& shape) {
  for (std::size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) {
    index[axis] = 0;
  }
}

/// Calls `visit(index)` for each index into `shape`, in row-major order. It has checkpoints, so
/// only a visit that can take long needs its own.
template <class Visitor>
void for_each_index(const Shape& shape, const Visitor& visit) {
  constexpr std::int64_t visits_between_checkpoints = 256;

  Shape index;
  index.resize(shape.size(), 0);

  for (std::int64_t remaining = element_count(shape); remaining > 0; --remaining) {
    if (remaining % visits_between_checkpoints == 0) {
      checkpoint();
    }
    visit(index);
    advance_index(index, shape);
  }
}

inline std::int64_t offset_of(const Shape& index, const Strides& strides) {
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    offset += index[axis] * strides[axis];
  }
  return offset;
}

/// Calls `visit(offset)` with each element's distance from the first, in row-major order.
template <class Visitor>
void for_each_offset(const Shape& shape, const Strides& strides, const Visitor& visit) {
  for_each_index(shape, [&](const Shape& index) { visit(offset_of(index, strides)); });
}

/// A view of the elements that `layout` picks from the buffer at `start`.
inline Tensor tensor_at(const Layout& layout, std::byte* start) {
  return {layout.dtype, layout.shape, layout.strides, start + layout.byte_offset};
}

/// The bytes from an array's lowest to its highest, counted from its first element.
Range reach_of(const Tensor& tensor);

/// Null for the host.
inline const Device* device_of(const Tensor& tensor) {
  return tensor.device_;
}

/// Says whose memory `view` points into.
inline Tensor on_device(const Device* device, Tensor view) {
  view.device_ = device;
  return view;
}

/// Throws `InputError` for a tensor whose elements the host cannot read.
void require_on_host(const Tensor& tensor);

/// Copies the elements to `target` in row-major order.
void copy_elements(const Tensor& tensor, std::byte* target);

/// The same to a tensor with those strides.
void copy_elements(const Tensor& tensor, std::byte* target, const Strides& strides);

/// A contiguous copy that shares no memory with `tensor`, which need not be an array. Only strings
/// still share their text: see `with_own_text`.
Tensor deep_copy(const Tensor& tensor);

/// `tensor` itself if it keeps its memory alive, and else a copy.
Tensor owned(const Tensor& tensor);

/// Bytes that are equal for two tensors exactly when their types, shapes and elements are.
std::string fingerprint(const Tensor& tensor);

/// The elements in row-major order, converted as by `static_cast`.
std::vector<std::int64_t> read_integers(const Tensor& tensor);
std::vector<double> read_numbers(const Tensor& tensor);

/// A new tensor with `values`, converted as by `static_cast`.
Tensor make_tensor(DataType dtype, const Shape& shape, const std::vector<std::int64_t>& values);
Tensor tensor_of_numbers(DataType dtype, const Shape& shape, const std::vector<double>& values);
Tensor make_scalar(DataType dtype, double value);

/// For a contiguous tensor from a file: a C++ bool with any other bits than 0 or 1 is undefined.
void normalize_booleans(const Tensor& tensor);

}  // namespace headrace
