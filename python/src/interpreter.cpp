#include "interpreter.h"

#include <fmt/format.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "headrace/error.h"

namespace headrace::python {
namespace {

std::atomic<unsigned long> main_thread = 0;

std::string_view class_of(nb::handle value) {
  return Py_TYPE(value.ptr())->tp_name;
}

}  // namespace

nb::object checked(PyObject* result) {
  if (result == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(result);
}

nb::object to_python(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

std::string to_name(nb::handle name) {
  if (!nb::isinstance<nb::str>(name)) {
    throw InputError(fmt::format("a name must be a string, but got {}", nb::repr(name).c_str()));
  }

  const nb::bytes bytes(checked(PyUnicode_AsEncodedString(name.ptr(), "utf-8", "surrogateescape")));
  return {bytes.c_str(), bytes.size()};
}

std::vector<std::string> to_names(nb::handle names, std::string_view role) {
  if (names.is_none()) {
    return {};
  }
  if (nb::isinstance<nb::str>(names) || !nb::isinstance<nb::iterable>(names)) {
    throw InputError(fmt::format("{} must be a list of names, but got {}", role, class_of(names)));
  }

  std::vector<std::string> result;
  for (const nb::handle name : names) {
    result.push_back(to_name(name));
  }
  return result;
}

nb::dict to_dict(nb::handle mapping, std::string_view role) {
  if (PyDict_CheckExact(mapping.ptr())) {
    return nb::borrow<nb::dict>(mapping);
  }
  if (!nb::hasattr(mapping, "keys")) {
    throw InputError(
        fmt::format("{} must be a mapping by name, but got {}", role, class_of(mapping)));
  }

  nb::dict copy;
  copy.update(mapping);
  return copy;
}

void wait_for_exit() {
  for (;;) {
    std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

void note_main_thread() {
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread = nb::cast<unsigned long>(thread.attr("ident"));

  // Whichever thread forks is the child's main one.
  on_fork_in_child([] { main_thread = PyThread_get_thread_ident(); });
}

bool is_main_thread() {
  return PyThread_get_thread_ident() == main_thread;
}

bool poll_signals() {
  // Other threads need not wait for the GIL.
  if (!is_main_thread()) {
    return false;
  }

  const nb::gil_scoped_acquire acquired;
  return PyErr_CheckSignals() != 0;
}

PythonCode record(const char* name) {
  return {"headrace._records", name};
}

ReleasedGil::~ReleasedGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    wait_for_exit();
  }
}

}  // namespace headrace::python
