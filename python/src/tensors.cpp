#include "tensors.h"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <array>

#include "arrays.h"
#include "headrace/elements.h"
#include "headrace/text.h"

namespace headrace::python {
namespace {

using namespace nb::literals;

/// DLPack's kind of device, and its number.
using DlpackDevice = std::pair<int, int>;

DlpackDevice dlpack_device_of(const Tensor& tensor) {
  if (tensor.is_on_host()) {
    return {nb::device::cpu::value, 0};
  }

  const std::string label = tensor.device();
  return {nb::device::cuda::value, std::stoi(label.substr(label.find(':') + 1))};
}

/// The start of DLPack's `DLManagedTensorVersioned`, whose flags nanobind has no way to set.
struct VersionedExport {
  std::array<std::uint32_t, 2> version;
  void* context;
  void (*deleter)(VersionedExport*);
  std::uint64_t flags;
};

void mark_as_copy(nb::handle capsule) {
  constexpr const char* name = "dltensor_versioned";
  constexpr std::uint64_t is_copied = 2;

  if (PyCapsule_IsValid(capsule.ptr(), name) != 0) {
    static_cast<VersionedExport*>(PyCapsule_GetPointer(capsule.ptr(), name))->flags |= is_copied;
  }
}

Tensor copy_for_export(const Tensor& tensor, DlpackDevice target) {
  const ReleasedGil released;
  const Tensor on_host = tensor.is_on_host() ? clone(tensor) : tensor.to("cpu");
  return target.first == nb::device::cpu::value ? on_host
                                                : on_host.to(fmt::format("cuda:{}", target.second));
}

/// The elements are there already, so the consumer's stream has nothing to wait for.
nb::object export_tensor(nb::handle self, nb::handle /*stream*/, nb::handle max_version,
                         std::optional<DlpackDevice> wanted, std::optional<bool> copies) {
  const auto& original = nb::cast<const Tensor&>(self);
  const nb::dlpack::dtype dtype = to_dlpack(original.dtype());
  const DlpackDevice target = wanted.value_or(dlpack_device_of(original));

  const bool moves = target != dlpack_device_of(original);
  if (moves && copies == false) {
    throw nb::buffer_error("it lies on another device, so it cannot be given without a copy");
  }
  if (target != DlpackDevice(nb::device::cpu::value, 0) &&
      target.first != nb::device::cuda::value) {
    throw nb::buffer_error("it can only be copied to the CPU or to a CUDA device");
  }

  const bool is_copy = moves || copies == true;
  nb::object holder = nb::borrow(self);
  try {
    holder = is_copy ? nb::cast(copy_for_export(original, target)) : holder;
  } catch (const UnsupportedError& error) {
    throw nb::buffer_error(error.what());
  }

  const auto& tensor = nb::cast<const Tensor&>(holder);
  const PerAxis<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::ndarray<nb::array_api> array(tensor.data(), shape.size(), shape.data(), holder,
                                         tensor.strides().data(), dtype, target.first,
                                         target.second);

  nb::object capsule = nb::cast(array).attr("__dlpack__")("max_version"_a = max_version);
  if (is_copy) {
    mark_as_copy(capsule);
  }
  return capsule;
}

void copy_to_device(Tensor* self, nb::handle value, std::string_view device) {
  const nb::object array = PythonCode("headrace._convert", "to_variable")(value, "");
  const Tensor source = view_variable(array, "");

  const ReleasedGil released;
  const Tensor moved = source.to(device);
  new (self) Tensor(moved.owner() == nullptr ? clone(moved) : moved);
}

nb::object copy_to_numpy(const Tensor& tensor) {
  return to_numpy([&] {
    const ReleasedGil released;
    return tensor.is_on_host() ? clone(tensor) : tensor.to("cpu");
  }());
}

nb::tuple shape_of(const Tensor& tensor) {
  nb::list sizes;
  for (const std::int64_t size : tensor.shape()) {
    sizes.append(size);
  }
  return nb::tuple(sizes);
}

}  // namespace

void define_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", nb::is_final(),
                     "An array on a GPU, which other libraries take through DLPack.")
      .def("__init__", &copy_to_device, "array"_a, "device"_a = "cuda",
           "Copies an array to the device.")
      .def_prop_ro("dtype", [](const Tensor& self) { return to_numpy(self.dtype()); })
      .def_prop_ro("shape", &shape_of)
      .def_prop_ro("device", &Tensor::device)
      .def("numpy", &copy_to_numpy, "A copy in the CPU's memory.")
      .def("__dlpack__", &export_tensor, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", &dlpack_device_of)
      .def("__repr__",
           [](const Tensor& self) {
             return fmt::format("<headrace.Tensor {} on {}>", format_type(self), self.device());
           })
      .attr("__module__") = "headrace";
}

}  // namespace headrace::python
