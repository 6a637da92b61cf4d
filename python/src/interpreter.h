#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "headrace/embedding.h"

// Text, argument checks, signals and the GIL. A `role` is how an error names the argument.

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

/// An exiting interpreter ends a daemon thread by unwinding it, which would drop references without
/// the GIL. Such a thread waits here for the exit instead, as in Python itself from 3.14.
[[noreturn]] void wait_for_exit();

/// A function or class that is written in Python, and so may let go of the GIL.
class PythonCode {
 public:
  PythonCode(const char* module, const char* name) : module_(module), name_(name) {}

  template <class... Arguments>
  nb::object operator()(Arguments&&... arguments) const {
    const nb::object callable = nb::module_::import_(module_).attr(name_);
    try {
      return callable(std::forward<Arguments>(arguments)...);
    } catch (const std::exception&) {
      throw;
    } catch (...) {
      wait_for_exit();
    }
  }

 private:
  const char* module_;
  const char* name_;
};

/// One of the classes in _records.py.
PythonCode record(const char* name);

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

/// Must be called once, at import.
void note_main_thread();

/// Python runs its signal handlers only there.
bool is_main_thread();

/// Runs the handlers of pending signals. If it returns true, one of them has raised an exception,
/// which is then the current Python error.
bool poll_signals();

/// Lets other Python threads run, and Ctrl-C stop what this one asks of the engine.
class Interruptible {
  PollScope polling_{&poll_signals};
  ReleasedGil released_;
};

/// Runs `action` within such a scope.
template <class Action>
auto interruptibly(const Action& action) {
  const Interruptible scope;
  return action();
}

}  // namespace headrace::python
