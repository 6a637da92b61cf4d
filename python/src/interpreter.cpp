#include "interpreter.h"

#include <unistd.h>

#include "base/errors.h"

namespace headrace::python {
namespace {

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
    fail<InputError>("a name must be a string, but got {}", nb::repr(name).c_str());
  }

  const nb::bytes bytes(checked(PyUnicode_AsEncodedString(name.ptr(), "utf-8", "surrogateescape")));
  return {bytes.c_str(), bytes.size()};
}

std::vector<std::string> to_names(nb::handle names, std::string_view role) {
  if (names.is_none()) {
    return {};
  }
  if (nb::isinstance<nb::str>(names) || !nb::isinstance<nb::iterable>(names)) {
    fail<InputError>("{} must be a list of names, but got {}", role, class_of(names));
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
    fail<InputError>("{} must be a mapping by name, but got {}", role, class_of(mapping));
  }

  nb::dict copy;
  copy.update(mapping);
  return copy;
}

void wait_for_exit() {
  for (;;) {
    pause();
  }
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
