#include "arrays.h"

#include <fmt/format.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <tuple>

#include "headrace/text.h"

namespace headrace::python {
namespace {

using DlpackCode = nb::dlpack::dtype_code;

/// How NumPy and DLPack spell a type. With the element's size, a kind or a code identifies it.
struct Spelling {
  DataType dtype;
  int number;
  char kind;
  DlpackCode code;
};

/// The commonest come first.
constexpr auto spellings = std::to_array<Spelling>({
    {DataType::float32, NPY_FLOAT32, 'f', DlpackCode::Float},
    {DataType::int64, NPY_INT64, 'i', DlpackCode::Int},
    {DataType::int32, NPY_INT32, 'i', DlpackCode::Int},
    {DataType::boolean, NPY_BOOL, 'b', DlpackCode::Bool},
    {DataType::uint8, NPY_UINT8, 'u', DlpackCode::UInt},
    {DataType::float16, NPY_FLOAT16, 'f', DlpackCode::Float},
    {DataType::float64, NPY_FLOAT64, 'f', DlpackCode::Float},
    {DataType::int8, NPY_INT8, 'i', DlpackCode::Int},
    {DataType::int16, NPY_INT16, 'i', DlpackCode::Int},
    {DataType::uint16, NPY_UINT16, 'u', DlpackCode::UInt},
    {DataType::uint32, NPY_UINT32, 'u', DlpackCode::UInt},
    {DataType::uint64, NPY_UINT64, 'u', DlpackCode::UInt},
    {DataType::complex64, NPY_COMPLEX64, 'c', DlpackCode::Complex},
    {DataType::complex128, NPY_COMPLEX128, 'c', DlpackCode::Complex},
    {DataType::bfloat16, NPY_USERDEF, 'V', DlpackCode::Bfloat},
});

static_assert(std::is_same_v<npy_intp, std::int64_t>, "shapes pass to NumPy as they are");

PyArrayObject* as_array(nb::handle value) {
  return reinterpret_cast<PyArrayObject*>(value.ptr());
}

PythonCode conversion(const char* function) {
  return {"headrace._convert", function};
}

/// Whether NumPy has the type only through the package ml_dtypes.
bool is_extension_type(DataType dtype) {
  const auto* spelling = std::ranges::find(spellings, dtype, &Spelling::dtype);
  return spelling == spellings.end() || spelling->number == NPY_USERDEF;
}

/// From a name such as "ml_dtypes.int4".
std::optional<DataType> find_extension_type(std::string_view name) {
  const std::optional<DataType> dtype = parse_data_type(name.substr(name.rfind('.') + 1));
  return dtype && is_extension_type(*dtype) ? dtype : std::nullopt;
}

std::optional<DataType> find_type(PyArrayObject* array) {
  const PyArray_Descr* descriptor = PyArray_DESCR(array);

  // The types of ml_dtypes get their numbers when it is imported, so only their names are fixed.
  if (descriptor->type_num >= NPY_USERDEF) {
    return find_extension_type(descriptor->typeobj->tp_name);
  }

  const auto size = static_cast<std::size_t>(PyArray_ITEMSIZE(array));
  for (const Spelling& spelling : spellings) {
    if (spelling.number != NPY_USERDEF && spelling.kind == descriptor->kind &&
        size_of(spelling.dtype) == size) {
      return spelling.dtype;
    }
  }
  return std::nullopt;
}

DataType find_type(nb::dlpack::dtype type) {
  for (const Spelling& spelling : spellings) {
    if (spelling.code == DlpackCode{type.code} && size_of(spelling.dtype) * 8 == type.bits &&
        type.lanes == 1) {
      return spelling.dtype;
    }
  }
  throw nb::type_error("its element type is not supported");
}

Shape shape_of_array(PyArrayObject* array, std::string_view role, const ValueInfo& info) {
  const auto rank = static_cast<std::size_t>(PyArray_NDIM(array));
  if (rank > max_rank) {
    throw InputError(
        fmt::format("{} '{}' has {} axes, but the limit is {}", role, info.name, rank, max_rank));
  }
  return {PyArray_DIMS(array), PyArray_DIMS(array) + rank};
}

/// The engine checks the type and the shape. This refuses only what no `Tensor` can describe.
Tensor view(nb::handle value, std::string_view role, const ValueInfo& info) {
  PyArrayObject* array = as_array(value);
  const Shape shape = shape_of_array(array, role, info);

  const std::optional<DataType> dtype = find_type(array);
  if (!dtype) {
    throw InputError(fmt::format("{} '{}' must be {}, but is {}", role, info.name,
                                 name_of(info.dtype),
                                 nb::str(nb::handle(value.attr("dtype"))).c_str()));
  }

  Strides strides(PyArray_STRIDES(array), PyArray_STRIDES(array) + shape.size());
  for (std::int64_t& stride : strides) {
    stride /= PyArray_ITEMSIZE(array);
  }

  try {
    return {*dtype, shape, strides, PyArray_DATA(array)};
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} '{}': {}", role, info.name, error.what()));
  }
}

/// The text of one of an array's objects. Any but a string or bytes, such as the NaN that marks a
/// missing value, is replaced by its `str`.
std::string_view text_of(nb::object& item, const ValueInfo& input) {
  if (PyBytes_Check(item.ptr())) {
    return {PyBytes_AS_STRING(item.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(item.ptr()))};
  }
  if (!PyUnicode_Check(item.ptr())) {
    item = checked(PyObject_Str(item.ptr()));
  }

  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(item.ptr(), &size);
  if (text == nullptr) {
    const nb::python_error error;
    throw InputError(
        fmt::format("input '{}' is not UTF-8: {}", input.name, nb::str(error.value()).c_str()));
  }
  return {text, static_cast<std::size_t>(size)};
}

bool is_array_of_objects(nb::handle value) {
  return PyArray_Check(value.ptr()) && PyArray_TYPE(as_array(value)) == NPY_OBJECT &&
         PyArray_ISCARRAY_RO(as_array(value));
}

/// A copy, since another thread may free the array's strings while the call runs.
Tensor copy_strings(nb::handle value, const ValueInfo& input) {
  PyArrayObject* array = as_array(value);
  const Shape shape = shape_of_array(array, "input", input);

  std::vector<nb::object> items(PyArray_SIZE(array));
  std::transform(static_cast<PyObject**>(PyArray_DATA(array)),
                 static_cast<PyObject**>(PyArray_DATA(array)) + items.size(), items.begin(),
                 [](PyObject* item) { return nb::borrow(item == nullptr ? Py_None : item); });

  std::vector<std::string_view> strings;
  strings.reserve(items.size());
  for (nb::object& item : items) {
    strings.push_back(text_of(item, input));
  }
  return Tensor::from(strings, shape);
}

nb::object to_array_of_objects(const Tensor& strings) {
  const Shape& shape = strings.shape();
  nb::object array =
      checked(PyArray_SimpleNew(static_cast<int>(shape.size()), shape.data(), NPY_OBJECT));

  auto* item = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const std::string_view text : strings.values<std::string_view>()) {
    *item++ = to_python(text).release().ptr();
  }
  return array;
}

/// Without its owner, which only a thread with the GIL may let go of.
Tensor view_on_gpu(nb::handle value) {
  return with_owner(nb::cast<const Tensor&>(value), nullptr);
}

nb::object wrap(const Tensor& tensor, int flags) {
  Strides byte_strides = tensor.strides();
  for (std::int64_t& stride : byte_strides) {
    stride *= static_cast<std::int64_t>(size_of(tensor.dtype()));
  }

  auto* descriptor = reinterpret_cast<PyArray_Descr*>(to_numpy(tensor.dtype()).release().ptr());
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, descriptor, static_cast<int>(tensor.shape().size()), tensor.shape().data(),
      byte_strides.data(), tensor.data(), flags, nullptr));

  using Owner = std::shared_ptr<void>;
  auto owner = std::make_unique<Owner>(tensor.owner());
  nb::object base = checked(PyCapsule_New(owner.get(), nullptr, [](PyObject* capsule) {
    delete static_cast<Owner*>(PyCapsule_GetPointer(capsule, nullptr));
  }));
  std::ignore = owner.release();

  if (PyArray_SetBaseObject(as_array(array), base.release().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() != 0) {
    throw nb::python_error();
  }
}

nb::object to_numpy(DataType dtype) {
  if (dtype == DataType::string) {
    return checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(NPY_OBJECT)));
  }
  if (is_extension_type(dtype)) {
    return conversion("extension_type")(std::string(name_of(dtype)).c_str());
  }

  const int number = std::ranges::find(spellings, dtype, &Spelling::dtype)->number;
  return checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(number)));
}

DataType to_data_type(nb::handle dtype) {
  const nb::object array = nb::module_::import_("numpy").attr("empty")(0, dtype);
  const std::optional<DataType> found = find_type(as_array(array));
  if (!found) {
    throw UnsupportedError(fmt::format("the type {} is not supported", nb::str(dtype).c_str()));
  }
  return *found;
}

nb::dlpack::dtype to_dlpack(DataType dtype) {
  const auto* spelling = std::ranges::find(spellings, dtype, &Spelling::dtype);
  if (spelling == spellings.end()) {
    throw nb::buffer_error("its element type cannot be shared");
  }
  return {static_cast<std::uint8_t>(spelling->code), static_cast<std::uint8_t>(size_of(dtype) * 8),
          1};
}

nb::object to_numpy(const Tensor& tensor) {
  return tensor.dtype() == DataType::string ? to_array_of_objects(tensor)
                                            : wrap(tensor, NPY_ARRAY_WRITEABLE);
}

nb::object from_dlpack(const nb::ndarray<nb::ro>& source) {
  const bool is_on_gpu = source.device_type() == nb::device::cuda::value;
  if (!is_on_gpu && source.device_type() != nb::device::cpu::value &&
      source.device_type() != nb::device::cuda_host::value) {
    throw nb::buffer_error("it is not in the CPU's memory");
  }
  if (source.ndim() > max_rank) {
    throw nb::value_error("it has too many axes");
  }

  const Shape shape(source.shape_ptr(), source.shape_ptr() + source.ndim());
  const Strides strides(source.stride_ptr(), source.stride_ptr() + source.ndim());
  const Tensor tensor(find_type(source.dtype()), shape, strides, const_cast<void*>(source.data()),
                      std::make_shared<nb::ndarray<nb::ro>>(source));
  if (!is_on_gpu) {
    return wrap(tensor, 0);
  }

  try {
    return nb::cast(tensor.located_on(fmt::format("cuda:{}", source.device_id())));
  } catch (const UnsupportedError& error) {
    throw nb::buffer_error(
        fmt::format("it is not in the CPU's memory, and {}", error.what()).c_str());
  }
}

Tensor with_owner(const Tensor& array, std::shared_ptr<void> owner) {
  Tensor view(array.dtype(), array.shape(), array.strides(), array.data(), std::move(owner));
  return array.is_on_host() ? std::move(view) : view.located_on(array.device());
}

Tensor view_input(nb::object& value, const ValueInfo& input) {
  if (input.dtype == DataType::string) {
    if (!is_array_of_objects(value)) {
      value = conversion("to_strings")(value, to_python(input.name));
    }
    return is_array_of_objects(value) ? copy_strings(value, input) : view(value, "input", input);
  }

  if (!PyArray_Check(value.ptr()) || !PyArray_ISBEHAVED_RO(as_array(value))) {
    value = conversion("to_array")(value, to_python(input.name), to_numpy(input.dtype));
    if (nb::isinstance<Tensor>(value)) {
      return view_on_gpu(value);
    }
  }
  return view(value, "input", input);
}

Tensor view_buffer(nb::handle value, const ValueInfo& output) {
  if (!PyArray_Check(value.ptr())) {
    // The caller's object keeps the memory alive.
    if (const nb::object tensor = conversion("view_gpu_array")(value); !tensor.is_none()) {
      return view_on_gpu(tensor);
    }
  }

  if (!PyArray_Check(value.ptr()) || !PyArray_ISBEHAVED(as_array(value))) {
    throw InputError(fmt::format(
        "the buffer for output '{}' must be a writable, aligned NumPy array in native byte order",
        output.name));
  }
  return view(value, "the buffer for output", output);
}

Tensor view_variable(nb::handle array, const std::string& name) {
  if (!find_type(as_array(array))) {
    throw InputError(fmt::format("variable '{}' cannot have the type {}", name,
                                 nb::str(nb::handle(array.attr("dtype"))).c_str()));
  }
  return view(array, "variable", {.name = name});
}

bool is_last_way_to_memory(nb::handle array) {
  if (!array.is_valid() || !PyArray_Check(array.ptr()) || Py_REFCNT(array.ptr()) != 1) {
    return false;
  }
  return PyArray_CHKFLAGS(as_array(array), NPY_ARRAY_OWNDATA) ||
         is_last_way_to_memory(PyArray_BASE(as_array(array)));
}

RawArray raw_array(nb::handle array) {
  if (!PyArray_Check(array.ptr())) {
    throw nb::type_error("expected a NumPy array");
  }

  PyArrayObject* raw = as_array(array);
  const auto rank = static_cast<std::size_t>(PyArray_NDIM(raw));
  return {static_cast<std::byte*>(PyArray_DATA(raw)),
          PyArray_ITEMSIZE(raw),
          {PyArray_DIMS(raw), rank},
          {PyArray_STRIDES(raw), rank}};
}

nb::object empty_like(nb::handle array, const Shape& shape) {
  PyArray_Descr* descriptor = PyArray_DESCR(as_array(array));
  Py_INCREF(descriptor);
  return checked(PyArray_Empty(static_cast<int>(shape.size()), shape.data(), descriptor, 0));
}

}  // namespace headrace::python
