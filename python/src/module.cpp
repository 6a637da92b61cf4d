#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "as_strided.h"
#include "callbacks.h"
#include "headrace/capabilities.h"
#include "headrace/error_code.h"
#include "headrace/text.h"
#include "loans.h"
#include "observers.h"
#include "ort_sessions.h"
#include "plugins.h"
#include "python_model.h"
#include "sessions.h"
#include "streams.h"
#include "tensors.h"

namespace headrace::python {
namespace {

using namespace nb::literals;

nb::object message_of(const Error& error) {
  return to_python(printable(error.what(), Lines::many));
}

/// In _errors.py.
const char* class_name_of(const Error& error) {
  switch (code_of(error)) {
    case ErrorCode::failure:
      break;
    case ErrorCode::model_error:
      return "ModelError";
    case ErrorCode::no_such_file:
      return "NoSuchFile";
    case ErrorCode::not_onnx:
      return "NotOnnx";
    case ErrorCode::unsupported:
      return "UnsupportedError";
    case ErrorCode::input_error:
      return "InputError";
    case ErrorCode::out_of_memory:
      return "OutOfMemory";
    case ErrorCode::timeout:
      return "Timeout";
    case ErrorCode::cancelled:
      return "Cancelled";
    case ErrorCode::deadline_exceeded:
      return "DeadlineExceeded";
  }
  return "Error";
}

void set_error(const Error& error) {
  // A signal's handler has stopped the work, as Ctrl-C's does with KeyboardInterrupt.
  if (PyErr_Occurred() != nullptr) {
    return;
  }

  const auto* callback = dynamic_cast<const CallbackError*>(&error);
  const nb::object raised =
      callback == nullptr
          ? PythonCode("headrace._errors", class_name_of(error))(message_of(error))
          : PythonCode("headrace._errors", "caused_by")(callback->exception(), message_of(error));
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
}

void translate_error(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    set_error(error);
  }
}

template <class Origin>
PythonModel load(const Origin& origin, const LoadOptions& options) {
  return PythonModel(interruptibly([&] { return Model::load(origin, options); }));
}

PythonModel load_bytes(const nb::bytes& data, const LoadOptions& options) {
  return load(std::as_bytes(std::span(data.c_str(), data.size())), options);
}

/// On or off, or a size and a window.
using SlicingChoice = std::variant<bool, std::pair<std::int64_t, int>, Slicing::Tuner>;

Slicing to_slicing(const SlicingChoice& choice) {
  if (const auto* fixed = std::get_if<std::pair<std::int64_t, int>>(&choice)) {
    return {fixed->first, fixed->second};
  }
  if (const auto* tuner = std::get_if<Slicing::Tuner>(&choice)) {
    return Slicing::tuned_by(*tuner);
  }
  return std::get<bool>(choice);
}

/// Each item is a number, a start, a stop and a step, or None for an ellipsis.
using SliceBounds =
    std::tuple<std::optional<std::int64_t>, std::optional<std::int64_t>, std::int64_t>;
using Items = std::vector<std::optional<std::variant<std::int64_t, SliceBounds>>>;

std::map<std::string, Selection> to_selections(nb::handle select) {
  std::map<std::string, Selection> selections;

  for (const auto& [name, items] : to_dict(select, "select")) {
    Selection& selection = selections[to_name(name)];
    for (const auto& item : nb::cast<Items>(items)) {
      if (!item) {
        selection.emplace_back(indexing::Ellipsis());
      } else if (const auto* bounds = std::get_if<SliceBounds>(&*item)) {
        const auto& [start, stop, step] = *bounds;
        selection.emplace_back(indexing::Slice{start, stop, step});
      } else {
        selection.emplace_back(std::get<std::int64_t>(*item));
      }
    }
  }
  return selections;
}

void define_loading(nb::module_& module) {
  const auto construct = [](LoadOptions* self, std::optional<int> threads, std::string device,
                            std::string precision, bool optimize, nb::handle outputs,
                            nb::handle select, bool skip_padding, std::optional<int> streams,
                            const SlicingChoice& slicing, nb::handle state, nb::handle state_prefix,
                            nb::handle mock, nb::handle plugins,
                            std::optional<std::int64_t> memory_limit) {
    new (self) LoadOptions{.threads = threads,
                           .device = std::move(device),
                           .precision = std::move(precision),
                           .optimize = optimize,
                           .outputs = to_names(outputs, "outputs"),
                           .select = to_selections(select),
                           .skip_padding = skip_padding,
                           .streams = streams,
                           .slicing = to_slicing(slicing),
                           .state = to_state(state),
                           .state_prefix = to_name(state_prefix),
                           .mock = to_mock(mock),
                           .plugins = to_plugins(plugins),
                           .memory_limit = memory_limit,
                           .checksum = true};
  };

  nb::class_<LoadOptions>(module, "LoadOptions")
      .def("__init__", construct, "threads"_a.none(), "device"_a, "precision"_a, "optimize"_a,
           "outputs"_a.none(), "select"_a, "skip_padding"_a, "streams"_a.none(), "slicing"_a,
           "state"_a.none(), "state_prefix"_a.none(), "mock"_a.none(), "plugins"_a.none(),
           "memory_limit"_a.none());
  module.def("load_file", &load<std::filesystem::path>);
  module.def("load_bytes", &load_bytes);
}

void define_model(nb::module_& module) {
  nb::class_<PythonModel>(
      module, "Model", nb::is_final(), nb::is_weak_referenceable(),
      "A loaded model, made by `headrace.load`. Any number of threads may call it at once.")
      .def_prop_ro("inputs", &PythonModel::inputs)
      .def_prop_ro("outputs", &PythonModel::outputs)
      .def_prop_ro("metadata", &PythonModel::metadata, "The file's key-value pairs.")
      .def_prop_ro("session", &PythonModel::session, "The session of calls that name none.")
      .def_prop_ro("_warnings", &PythonModel::warnings)
      .def_prop_ro("_accepted_inputs", &PythonModel::accepted_inputs)
      .def_prop_ro("_provenance", &PythonModel::describe_provenance)
      .def("run", &PythonModel::run, "inputs"_a.none(), "outputs"_a = nb::none(), nb::kw_only(),
           "out"_a = nb::none(), "session"_a = nb::none(), "timeout"_a = nb::none(),
           "observer"_a = nb::none(),
           "Computes the outputs, or the named ones, into new arrays or those in `out`.")
      .def("run_many", &PythonModel::run_many, "inputs"_a.none(), "outputs"_a = nb::none(),
           nb::kw_only(), "sessions"_a = nb::none(), "timeout"_a = nb::none(),
           "Makes several calls together, which read the weights once, and lists their results.")
      .def("submit", &PythonModel::submit, "inputs"_a.none(), "outputs"_a = nb::none(),
           nb::kw_only(), "out"_a = nb::none(), "session"_a = nb::none(), "timeout"_a = nb::none(),
           "stream"_a = nb::none(), "observer"_a = nb::none(),
           "Queues the same call on a stream, by default the session's, and returns a future.")
      .def("plan", &PythonModel::plan, "inputs"_a.none(), nb::kw_only(), "session"_a = nb::none(),
           "Finds what a call would do, from shapes, or from arrays where values decide a shape.")
      .attr("__module__") = "headrace";
}

void define_module(nb::module_& module) {
  import_numpy();
  note_main_thread();
  prepare_loans();
  prepare_callbacks();
  nb::register_exception_translator(translate_error);

  // A model that a daemon thread still holds at exit is no leak, and a library never prints.
  nb::set_leak_warnings(false);

  module.attr("__version__") = HEADRACE_VERSION;
  define_tensors(module);
  define_streams(module);
  define_sessions(module);
  define_observers(module);
  define_plugins(module);
  define_model(module);
  define_loading(module);
  define_ort_sessions(module);
  define_as_strided(module);
  module.def("from_dlpack", &from_dlpack, "capsule"_a);

  // For the page of operators.
  module.def("operators", [] {
    nb::list rows;
    for (const auto& [domain, type, since_version] : builtin_operators()) {
      rows.append(nb::make_tuple(to_python(domain), to_python(type), since_version));
    }
    return rows;
  });

  // For the benchmarks.
  module.def("active_target", &instruction_set);
  module.def("measure_peak_flops", &peak_flops);
}

}  // namespace
}  // namespace headrace::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter
NB_MODULE(_core, module) {
  headrace::python::define_module(module);
}
