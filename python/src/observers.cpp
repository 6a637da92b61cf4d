#include "observers.h"

#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>

#include <functional>

#include "callbacks.h"
#include "headrace/profile.h"

namespace headrace::python {
namespace {

using namespace nb::literals;

template <class Items, class Name>
nb::tuple names_of(const Items& items, Name name) {
  nb::list names;
  for (const auto& item : items) {
    names.append(to_python(std::invoke(name, item)));
  }
  return nb::tuple(names);
}

double to_seconds(KernelEvent::Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

nb::object event_to_python(const KernelEvent& event) {
  return record("KernelEvent")(
      "kernel"_a = to_python(event.kernel), "details"_a = to_python(event.details),
      "nodes"_a = names_of(event.nodes, &NodeName::name),
      "operator_type"_a = to_python(event.operator_type), "stream"_a = event.stream,
      "worker"_a = event.worker, "depth"_a = event.depth,
      "start"_a = to_seconds(event.start.time_since_epoch()),
      "end"_a = to_seconds(event.end.time_since_epoch()),
      "own_seconds"_a = to_seconds(event.own_time), "flops"_a = event.flops,
      "bytes"_a = event.bytes, "line"_a = to_python(to_string(event)));
}

nb::list entries_to_python(const std::vector<Profile::Entry>& entries) {
  nb::list list;
  for (const Profile::Entry& entry : entries) {
    list.append(record("ProfileEntry")(
        "name"_a = to_python(entry.name), "operator_type"_a = to_python(entry.operator_type),
        "nodes"_a = names_of(entry.nodes, std::identity()), "launches"_a = entry.launches,
        "seconds"_a = entry.seconds, "flops"_a = entry.flops, "bytes"_a = entry.bytes));
  }
  return list;
}

class FunctionObserver final : public Observer {
 public:
  explicit FunctionObserver(nb::handle function) : function_(function) {}

  void on_kernel(const KernelEvent& event) override {
    call_back([&] { (*function_)(event_to_python(event)); });
  }

 private:
  SharedObject function_;
};

/// A queued call shares the profile, and may outlive this.
struct PythonProfile {
  std::shared_ptr<Profile> profile = std::make_shared<Profile>();
};

}  // namespace

std::shared_ptr<Observer> to_observer(nb::handle observer) {
  if (observer.is_none()) {
    return nullptr;
  }
  if (nb::isinstance<PythonProfile>(observer)) {
    return nb::cast<const PythonProfile&>(observer).profile;
  }
  if (!nb::isinstance<nb::callable>(observer)) {
    throw InputError(fmt::format("observer must be a Profile or a function, but is {}",
                                 nb::inst_name(observer).c_str()));
  }
  return std::make_shared<FunctionObserver>(observer);
}

void define_observers(nb::module_& module) {
  using Self = const PythonProfile&;

  nb::class_<PythonProfile>(module, "Profile", nb::is_final(),
                            "Adds up where the time goes, in the calls that it observes.")
      .def(nb::init<>())
      .def_prop_ro("calls", [](Self self) { return self.profile->calls(); })
      .def_prop_ro("seconds", [](Self self) { return self.profile->seconds(); })
      .def_prop_ro("nodes", [](Self self) { return entries_to_python(self.profile->nodes()); })
      .def_prop_ro("operators",
                   [](Self self) { return entries_to_python(self.profile->operators()); })
      .def(
          "table",
          [](Self self, std::size_t most_nodes) {
            return to_python(self.profile->table(most_nodes));
          },
          "most_nodes"_a = Profile::default_most_nodes,
          "Each operator and the slowest nodes, per call, for people to read.")
      .def("__str__", [](Self self) { return to_python(self.profile->table()); })
      .def(
          "save_timeline",
          [](Self self, const std::filesystem::path& path) {
            const ReleasedGil released;
            self.profile->save_timeline(path);
          },
          "path"_a, "Writes the events as JSON that Perfetto opens.")
      .attr("__module__") = "headrace";
}

}  // namespace headrace::python
