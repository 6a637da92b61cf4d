// Lets the Python tests run their models on the late device.

#include "api/engine.h"
#include "arrays.h"
#include "late_device.h"
#include "onnx/reader.h"
#include "python_model.h"

namespace headrace::testing {
namespace {

namespace nb = nanobind;

class LateModel {
 public:
  LateModel(const nb::bytes& data, int streams, bool optimize, unsigned seed)
      : device_(seed),
        model_(model_of(std::make_shared<const Engine>(
            onnx::read_model(std::as_bytes(std::span(data.c_str(), data.size()))),
            LoadOptions{.optimize = optimize, .streams = streams}, late_registries(), device_))) {}

  nb::dict run(nb::handle inputs) const {
    return model_.run(inputs, nb::none(), nb::none(), nb::none(), {}, nb::none());
  }

 private:
  LateDevice device_;
  python::PythonModel model_;
};

void define_module(nb::module_& module) {
  using namespace nb::literals;

  // That package translates the errors.
  nb::module_::import_("headrace");
  python::import_numpy();

  nb::class_<LateModel>(module, "Model")
      .def(nb::init<const nb::bytes&, int, bool, unsigned>(), "data"_a, "streams"_a,
           "optimize"_a = true, "seed"_a = 0)
      .def("run", &LateModel::run);
}

}  // namespace
}  // namespace headrace::testing

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter
NB_MODULE(late_device, module) {
  headrace::testing::define_module(module);
}
