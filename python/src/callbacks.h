#pragma once

#include <memory>

#include "headrace/embedding.h"
#include "headrace/error.h"
#include "interpreter.h"

// Calls from the engine into the user's Python code, on whichever thread does the work.

namespace headrace::python {

/// An object that any thread may copy and drop.
class SharedObject {
 public:
  explicit SharedObject(nb::handle object);

  /// Only with the GIL.
  nb::handle operator*() const { return static_cast<PyObject*>(loan_.get()); }

 private:
  std::shared_ptr<void> loan_;
};

/// A Python exception on its way through the engine, which puts the node's name in its message.
class CallbackError : public Error {
 public:
  explicit CallbackError(nb::handle exception);

  /// Only with the GIL.
  nb::handle exception() const { return *exception_; }

 private:
  SharedObject exception_;
};

/// Holds the GIL. Python ends any other thread that asks for it during an exit, which would abort
/// the process here. So an exit waits for those that hold one, and later ones throw `Cancelled`.
class HeldGil {
 public:
  HeldGil();
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil();

 private:
  PyGILState_STATE state_;
};

/// Only with the GIL.
[[noreturn]] void throw_for_engine(nb::python_error& error);

/// Runs `action` with the GIL. What it asks of Headrace is no part of the call that it runs in.
template <class Action>
auto call_back(const Action& action) {
  const HeldGil held;
  const CallbackScope apart;
  try {
    return action();
  } catch (nb::python_error& error) {
    throw_for_engine(error);
  }
}

/// Must be called once, at import.
void prepare_callbacks();

}  // namespace headrace::python
