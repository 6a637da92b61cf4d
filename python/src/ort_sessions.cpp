#include "ort_sessions.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "headrace/text.h"
#include "ort/providers.h"
#include "ort/session.h"
#include "ort/status.h"
#include "platform/replacement.h"
#include "python_model.h"

namespace headrace::python {
namespace {

using namespace nb::literals;

/// Runs `action`, and raises the class that ONNX Runtime has for its failure.
template <class Action>
auto raising_status(const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    // Unless a signal's handler has stopped the work, as Ctrl-C's does with KeyboardInterrupt.
    if (PyErr_Occurred() == nullptr) {
      const nb::object raised = PythonCode("headrace.onnxruntime._errors", "of_status")(
          static_cast<int>(ort::status_of(error)), to_python(printable(error.what(), Lines::many)));
      PyErr_SetObject(raised.type().ptr(), raised.ptr());
    }
    throw nb::python_error();
  }
}

/// In ONNX Runtime's Python, all that options refuse is a `RuntimeError`.
template <class Action>
void raising_runtime_error(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    throw std::runtime_error(printable(error.what()));
  }
}

struct OrtSession {
  explicit OrtSession(ort::Session loaded) : session(std::move(loaded)), model(session.model()) {}

  ort::Session session;
  PythonModel model;
};

template <class Origin>
OrtSession load_session(const Origin& origin, ort::SessionOptions options) {
  options.checksum = true;
  return raising_status([&] {
    return OrtSession(interruptibly([&] { return ort::Session::load(origin, options); }));
  });
}

template <class Options>
void define_entries(nb::class_<Options>& options) {
  options.def_rw("entries", &Options::entries)
      .def("add_entry", [](Options& self, const std::string& key, const std::string& value) {
        raising_runtime_error([&] { ort::add_entry(self.entries, key, value); });
      });
}

void define_ort_options(nb::module_& module) {
  using Options = ort::SessionOptions;

  const auto adding_tensor = [](auto method) {
    return [method](Options& self, const std::string& name, nb::handle array) {
      raising_runtime_error([&] { (self.*method)(name, view_variable(array, name)); });
    };
  };
  const auto add_file = [](Options& self, const std::string& location,
                           const nb::ndarray<const std::uint8_t, nb::c_contig>& contents) {
    raising_runtime_error([&] {
      self.add_external_file(location, std::as_bytes(std::span(contents.data(), contents.size())));
    });
  };

  // The options hold only views of the arrays.
  const nb::keep_alive<1, 3> keeping_array;

  nb::class_<Options> options(module, "OrtSessionOptions");
  define_entries(options);
  options.def(nb::init<>())
      .def_rw("intra_op_num_threads", &Options::intra_op_num_threads)
      .def_rw("graph_optimization_level", &Options::graph_optimization_level)
      .def_rw("enable_profiling", &Options::enable_profiling)
      .def_rw("profile_file_prefix", &Options::profile_file_prefix)
      .def("add_initializer", adding_tensor(&Options::add_initializer), keeping_array)
      .def("add_external_initializer", adding_tensor(&Options::add_external_initializer),
           keeping_array)
      .def("add_external_file", add_file, "location"_a, "contents"_a.noconvert(), keeping_array)
      .def("add_size_by_name", &Options::add_size_by_name)
      .def("add_size_by_denotation", &Options::add_size_by_denotation);

  nb::class_<ort::RunOptions> run_options(module, "OrtRunOptions");
  define_entries(run_options);
  run_options.def(nb::init<>())
      .def_prop_rw(
          "terminate",
          [](const ort::RunOptions& self) { return self.stop_token().stop_requested(); },
          &ort::RunOptions::set_terminate);
}

}  // namespace

void define_ort_sessions(nb::module_& module) {
  using Self = const OrtSession&;

  const auto run = [](Self self, nb::handle inputs, nb::handle outputs, nb::handle out,
                      const ort::RunOptions* options) {
    return raising_status([&] {
      return self.model.run_with(&BoundCall::run_allowing_overlaps, inputs, outputs, out,
                                 self.session.call_options(options));
    });
  };
  const auto load_bytes = [](const nb::bytes& data, const ort::SessionOptions& options) {
    return load_session(std::as_bytes(std::span(data.c_str(), data.size())), options);
  };
  const auto adopt = [](const PythonModel& model) {
    return OrtSession(ort::Session(model.model()));
  };
  const auto end_profiling = [](Self self) {
    return to_python(raising_status([&] {
      const ReleasedGil released;
      return self.session.end_profiling();
    }));
  };

  define_ort_options(module);
  nb::class_<OrtSession>(module, "OrtSession")
      .def_static("load_file", &load_session<std::filesystem::path>)
      .def_static("load_bytes", load_bytes)
      .def_static("adopt", adopt)
      .def_ro("model", &OrtSession::model)
      .def_prop_ro("model_version", [](Self self) { return self.session.model_version(); })
      .def_prop_ro("profiling_start_time_ns",
                   [](Self self) { return self.session.profiling_start_time_ns(); })
      .def("run", run, "inputs"_a, "outputs"_a.none(), "out"_a.none(), "options"_a.none())
      .def("end_profiling", end_profiling);

  module.attr("ort_cpu_provider") = ort::cpu_provider;
  module.def("ort_library_path", &ort::library_path);
  module.def("ort_set_seed", &ort::set_seed);
  module.def("ort_with_process_defaults", &ort::with_process_defaults);
}

}  // namespace headrace::python
