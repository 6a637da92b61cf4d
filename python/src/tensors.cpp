#include "tensors.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "base/elements.h"
#include "base/errors.h"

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

/// The elements are there already, so the consumer's stream has nothing to wait for.
nb::object export_tensor(nb::handle self, nb::handle /*stream*/, nb::handle /*max_version*/,
                         std::optional<DlpackDevice> wanted, std::optional<bool> copies) {
  const auto& tensor = nb::cast<const Tensor&>(self);
  const auto [kind, number] = dlpack_device_of(tensor);
  if (copies == true || (wanted && *wanted != DlpackDevice(kind, number))) {
    throw nb::buffer_error("it is only shared where it lies; numpy() makes a copy on the CPU");
  }

  const PerAxis<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::cast(nb::ndarray<>(tensor.data(), shape.size(), shape.data(), self,
                                tensor.strides().data(), to_dlpack(tensor.dtype()), kind, number));
}

void copy_to_device(Tensor* self, nb::handle value, std::string_view device) {
  const nb::object array = nb::module_::import_("headrace._convert").attr("to_variable")(value, "");
  const Tensor source = view_variable(array, "");

  const ReleasedGil released;
  new (self) Tensor(owned(source.to(device)));
}

nb::object copy_to_numpy(const Tensor& tensor) {
  return to_numpy([&] {
    const ReleasedGil released;
    return tensor.is_on_host() ? deep_copy(tensor) : tensor.to("cpu");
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
             return fmt::format("<headrace.Tensor {}{} on {}>", name_of(self.dtype()),
                                to_string(self.shape()), self.device());
           })
      .attr("__module__") = "headrace";
}

}  // namespace headrace::python
