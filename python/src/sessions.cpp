#include "sessions.h"

#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>

#include "arrays.h"

namespace headrace::python {
namespace {

// A session's methods wait for its call to end, and that call may need the GIL to look for signals.
// So each lets go of it.

nb::list variable_names(const Session& session) {
  nb::list names;
  for (const std::string& name : interruptibly([&] { return session.names(); })) {
    names.append(to_python(name));
  }
  return names;
}

bool contains(const Session& session, nb::handle key) {
  return interruptibly([&, name = to_name(key)] { return session.contains(name); });
}

nb::object get(const Session& session, nb::handle key) {
  return to_numpy(interruptibly([&, name = to_name(key)] { return session.get(name); }));
}

void set(const Session& session, nb::handle key, nb::handle array) {
  const std::string name = to_name(key);
  interruptibly([&, value = view_variable(array, name)] { session.set(name, value); });
}

bool erase(const Session& session, nb::handle key) {
  return interruptibly([&, name = to_name(key)] { return session.erase(name); });
}

Session from_bytes(const nb::bytes& bytes) {
  const std::string_view file(bytes.c_str(), bytes.size());
  return interruptibly([&] { return Session::from_bytes(file); });
}

nb::bytes to_bytes(const Session& session) {
  const std::string file = interruptibly([&] { return session.to_bytes(); });
  return nb::bytes(file.data(), file.size());
}

}  // namespace

nb::object session_to_python(const Session& session) {
  return nb::module_::import_("headrace._session")
      .attr("Session")
      .attr("_of")(nb::cast(session, nb::rv_policy::copy));
}

std::optional<Session> to_session(nb::handle session) {
  if (session.is_none()) {
    return std::nullopt;
  }

  static PyObject* const attribute = PyUnicode_InternFromString("_variables");
  const nb::object variables = nb::getattr(session, nb::handle(attribute), nb::none());
  if (!nb::isinstance<Session>(variables)) {
    throw InputError(
        fmt::format("session must be a Session, but is {}", nb::inst_name(session).c_str()));
  }
  return *nb::inst_ptr<Session>(variables);
}

State to_state(nb::handle state) {
  if (state.is_none()) {
    return {};
  }
  if (nb::isinstance<nb::str>(state)) {
    return to_name(state).c_str();
  }

  State::Pairs pairs;
  for (const auto& [input, output] : to_dict(state, "state")) {
    pairs.emplace(to_name(input), to_name(output));
  }
  return pairs;
}

void define_sessions(nb::module_& module) {
  const nb::call_guard<Interruptible> released;

  nb::class_<Session>(module, "Variables")
      .def(nb::init<>())
      .def_static("load", &Session::load, released)
      .def("save", &Session::save, released)
      .def_static("from_bytes", &from_bytes)
      .def("to_bytes", &to_bytes)
      .def("reset", &Session::reset, released)
      .def("truncate", &Session::truncate, released)
      .def("copy", &Session::copy, released)
      .def("names", &variable_names)
      .def("contains", &contains)
      .def("get", &get)
      .def("set", &set)
      .def("erase", &erase);
}

}  // namespace headrace::python
