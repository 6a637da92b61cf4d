#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <vector>

// Text, argument checks and the GIL. A `role` is how an error names the argument.

namespace headrace::python {

namespace nb = nanobind;

/// Takes over the result of a call to Python's C API, or throws the error that it left.
nb::object checked(PyObject* result);

/// A file's names need not be UTF-8. Stray bytes survive the round trip, as they do in paths.
nb::object to_python(std::string_view text);
std::string to_name(nb::handle name);

/// The strings of an iterable; none for None.
std::vector<std::string> to_names(nb::handle names, std::string_view role);

/// A dict itself, or a new one with the items of any other mapping.
nb::dict to_dict(nb::handle mapping, std::string_view role);

/// One of the classes in _records.py.
nb::object record(const char* name);

/// Lets other Python threads run for as long as it lives.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}

  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* state_;
};

}  // namespace headrace::python
