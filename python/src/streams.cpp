#include "streams.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <unistd.h>

#include "api/calls/poisoned_memory.h"
#include "arrays.h"
#include "base/elements.h"
#include "loans.h"

namespace headrace::python {
namespace {

using namespace nb::literals;

/// How long a wait may take to notice Ctrl-C.
constexpr std::chrono::milliseconds time_between_polls(50);

/// `waited` is a `Task` or a `Marker`.
template <class Waited>
void wait_for(Waited& waited, std::optional<double> timeout) {
  const Deadline deadline = to_deadline(timeout);

  while (true) {
    const Deadline next = std::min(deadline, Deadline::clock::now() + time_between_polls);
    if (const ReleasedGil released; waited.wait_until(next)) {
      return;
    }
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
    if (next == deadline) {
      give_up(Seconds(*timeout));
    }
  }
}

struct PythonEvent {
  std::shared_ptr<Marker> marker;

  void synchronize(std::optional<double> timeout) const {
    wait_for(*marker, timeout);
    marker->report_failures();
  }
};

/// What a `headrace.Future` stands on.
struct PythonTask {
  std::shared_ptr<Task> task;
  std::function<nb::object(std::span<const CallOutput>)> to_result;
};

void define_event(nb::module_& module) {
  nb::class_<PythonEvent>(module, "Event", nb::is_final(),
                          "The point that a stream's work had reached at `Stream.record`.")
      .def("done",
           [](const PythonEvent& self) { return self.marker->wait_until(Deadline::clock::now()); })
      .def("synchronize", &PythonEvent::synchronize, "timeout"_a = nb::none(),
           "As `Stream.synchronize`, for the work before the event.")
      .attr("__module__") = "headrace";
}

void make_stream(Stream* self, std::string_view device, std::optional<std::uintptr_t> handle) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how Python's libraries give their streams
  new (self) Stream(handle ? Stream(device, reinterpret_cast<void*>(*handle)) : Stream(device));
}

void define_stream(nb::module_& module) {
  const auto record = [](const Stream& self) { return PythonEvent{queue_of(self)->record()}; };

  nb::class_<Stream>(module, "Stream", nb::is_final(), nb::is_weak_referenceable(),
                     "Runs the work queued on it in order, and side by side with other streams.")
      .def("__init__", &make_stream, "device"_a = "cpu", nb::kw_only(), "handle"_a = nb::none())
      .def("record", record)
      .def(
          "wait",
          [](const Stream& self, const PythonEvent& event) { queue_of(self)->wait(event.marker); },
          "event"_a, "Holds back the work that is queued from now on until the event.")
      .def(
          "synchronize",
          [record](const Stream& self, std::optional<double> timeout) {
            record(self).synchronize(timeout);
          },
          "timeout"_a = nb::none(),
          "Waits for all work queued so far, and raises its first error that is not yet reported.")
      .attr("__module__") = "headrace";
}

void define_task(nb::module_& module) {
  nb::class_<PythonTask>(module, "Task")
      .def("done",
           [](const PythonTask& self) { return self.task->wait_until(Deadline::clock::now()); })
      .def("cancel", [](const PythonTask& self) { return self.task->cancel(); })
      .def(
          "wait",
          [](const PythonTask& self, std::optional<double> timeout) {
            wait_for(*self.task, timeout);
            self.task->mark_seen();
          },
          "timeout"_a.none())
      .def("result", [](const PythonTask& self) { return self.to_result(self.task->outputs()); })
      .def("has_deadline",
           [](const PythonTask& self) { return self.task->deadline() != Deadline::max(); });
}

}  // namespace

Deadline to_deadline(std::optional<double> timeout) {
  return timeout ? deadline_after(Seconds(*timeout)) : Deadline::max();
}

bool poll_signals() {
  // Python runs its handlers only on the main thread, so others need not wait for the GIL.
  if (gettid() != getpid()) {
    return false;
  }

  const nb::gil_scoped_acquire acquired;
  return PyErr_CheckSignals() != 0;
}

Tensor lent(const Tensor& view, nb::handle array) {
  poisoned_memory::drop_unreachable([](const Tensor& buffer) {
    return buffer.owner() != nullptr &&
           is_last_way_to_memory(static_cast<PyObject*>(buffer.owner().get()));
  });

  return on_device(device_of(view),
                   {view.dtype(), view.shape(), view.strides(), view.data(), lend(array)});
}

nb::object make_future(const std::shared_ptr<Task>& task,
                       std::function<nb::object(std::span<const CallOutput>)> to_result) {
  nb::object future =
      PythonCode("headrace._future", "Future")(PythonTask{task, std::move(to_result)});

  // The collector settles a future when it comes back.
  task->on_done([loan = lend(future)] {});
  return future;
}

void define_streams(nb::module_& module) {
  define_event(module);
  define_stream(module);
  define_task(module);
  module.def("collect_returned", &collect_returned, "timeout"_a.none());
  module.def("wake_collector", [] { lend(nb::none()); });
}

}  // namespace headrace::python
