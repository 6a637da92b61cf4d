#pragma once

#include <nanobind/ndarray.h>

#include "headrace/tensor.h"
#include "headrace/value_info.h"
#include "interpreter.h"

// Tensors as NumPy arrays and back, with no copy. This goes through NumPy's C API, since a trip
// through DLPack or the buffer protocol costs more than a whole call of a small model.

namespace headrace::python {

/// Must be called once, before anything else here.
void import_numpy();

nb::object to_numpy(DataType dtype);

/// Throws `UnsupportedError` for a NumPy type that no `Tensor` may have.
DataType to_data_type(nb::handle dtype);

/// Throws `BufferError` for a type that DLPack is not used for.
nb::dlpack::dtype to_dlpack(DataType dtype);

/// An array that keeps the tensor's memory alive. Strings, which are contiguous, become objects.
nb::object to_numpy(const Tensor& tensor);

/// A read-only array that keeps the producer's memory alive, or on a GPU such a `Tensor`.
nb::object from_dlpack(const nb::ndarray<nb::ro>& source);

/// The same view, on the same device, with another owner.
Tensor with_owner(const Tensor& array, std::shared_ptr<void> owner);

/// A view of anything that a caller may give for an input. If that takes a conversion, `value`
/// becomes the converted array. The view is valid while `value` lives.
Tensor view_input(nb::object& value, const ValueInfo& input);

/// A view of the caller's buffer for an output.
Tensor view_buffer(nb::handle value, const ValueInfo& output);

/// A view of an aligned array in native byte order, of any type that a model may have.
Tensor view_variable(nb::handle array, const std::string& name);

/// Whether it is a NumPy array with one reference, whose memory would be freed with it.
bool is_last_way_to_memory(nb::handle array);

/// A NumPy array of any type, as bytes. It is valid until Python code next runs.
struct RawArray {
  std::byte* data;
  std::int64_t element_bytes;
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> byte_strides;
};

RawArray raw_array(nb::handle array);

/// A new contiguous array of the same type, whose elements are not initialized.
nb::object empty_like(nb::handle array, const Shape& shape);

}  // namespace headrace::python
