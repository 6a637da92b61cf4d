#include "streams.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "loans.h"

namespace headrace::python {
namespace {

using namespace nb::literals;

/// `Waited` is a `Stream` or an `Event`.
template <class Waited>
void synchronize(const Waited& waited, std::optional<double> timeout) {
  const Interruptible scope;
  waited.synchronize(to_timeout(timeout));
}

void wait_for_event(const Stream& stream, const Event& event) {
  queuing_on(&stream, [&] { stream.wait(event); });
}

/// What a `headrace.Future` stands on.
struct PythonTask {
  Future future;
  bool has_deadline = false;
  std::function<nb::object(const TensorMap&)> to_result;
};

void define_event(nb::module_& module) {
  nb::class_<Event>(module, "Event", nb::is_final(),
                    "The point that a stream's work had reached at `Stream.record`.")
      .def("done", &Event::done)
      .def("synchronize", &synchronize<Event>, "timeout"_a = nb::none(),
           "As `Stream.synchronize`, for the work before the event.")
      .attr("__module__") = "headrace";
}

void make_stream(Stream* self, std::string_view device, std::optional<std::uintptr_t> handle) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how Python's libraries give their streams
  new (self) Stream(handle ? Stream(device, reinterpret_cast<void*>(*handle)) : Stream(device));
}

void define_stream(nb::module_& module) {
  nb::class_<Stream>(module, "Stream", nb::is_final(), nb::is_weak_referenceable(),
                     "Runs the work queued on it in order, and side by side with other streams.")
      .def("__init__", &make_stream, "device"_a = "cpu", nb::kw_only(), "handle"_a = nb::none())
      .def("record", &Stream::record)
      .def("wait", &wait_for_event, "event"_a,
           "Holds back the work that is queued from now on until the event.")
      .def("synchronize", &synchronize<Stream>, "timeout"_a = nb::none(),
           "Waits for all work queued so far, and raises its first error that is not yet reported.")
      .attr("__module__") = "headrace";
}

void define_task(nb::module_& module) {
  nb::class_<PythonTask>(module, "Task")
      .def("done", [](const PythonTask& self) { return self.future.done(); })
      .def("cancel", [](const PythonTask& self) { return self.future.cancel(); })
      .def(
          "wait",
          [](const PythonTask& self, std::optional<double> timeout) {
            const Interruptible scope;
            self.future.wait(to_timeout(timeout));
          },
          "timeout"_a.none())
      .def("result",
           [](const PythonTask& self) { return self.to_result(self.future.peek().value()); })
      .def("has_deadline", [](const PythonTask& self) { return self.has_deadline; });
}

}  // namespace

Tensor lent(const Tensor& view, nb::handle array) {
  release_unreachable_buffers(
      [](const Tensor& buffer) { return is_last_way_to_memory(lent_object(buffer.owner())); });
  return with_owner(view, lend(array));
}

nb::object make_future(const Future& future, bool has_deadline,
                       std::function<nb::object(const TensorMap&)> to_result) {
  nb::object wrapper = PythonCode("headrace._future",
                                  "Future")(PythonTask{future, has_deadline, std::move(to_result)});

  // When the call ends, this loan goes back to the collector, which then settles the future.
  future.on_done([loan = lend(wrapper)] {});
  return wrapper;
}

void define_streams(nb::module_& module) {
  define_event(module);
  define_stream(module);
  define_task(module);
  module.def("collect_returned", &collect_returned, "timeout"_a.none());
  module.def("wake_collector", [] { lend(nb::none()); });
}

}  // namespace headrace::python
