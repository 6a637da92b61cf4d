#include "callbacks.h"

#include <atomic>
#include <thread>

#include "loans.h"

namespace headrace::python {
namespace {

std::atomic<int> running_callbacks = 0;

/// The thread that runs the exit handlers, once it has come to ours.
std::atomic<std::thread::id> exiting_thread;

void finish_callbacks() {
  exiting_thread = std::this_thread::get_id();

  while (running_callbacks > 0) {
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
    const ReleasedGil released;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::string describe(nb::handle exception) {
  return to_name(nb::module_::import_("headrace._errors").attr("describe")(exception));
}

}  // namespace

SharedObject::SharedObject(nb::handle object) : loan_(lend(object)) {}

CallbackError::CallbackError(nb::handle exception)
    : Error(describe(exception)), exception_(exception) {}

HeldGil::HeldGil() {
  ++running_callbacks;

  const std::thread::id exiting = exiting_thread;
  if (exiting != std::thread::id() && exiting != std::this_thread::get_id()) {
    --running_callbacks;
    throw Cancelled("Python is exiting");
  }
  state_ = PyGILState_Ensure();
}

HeldGil::~HeldGil() {
  PyGILState_Release(state_);
  --running_callbacks;
}

void throw_for_engine(nb::python_error& error) {
  // Ctrl-C stays what it is, as it does between kernels.
  if (error.matches(PyExc_KeyboardInterrupt) && is_main_thread()) {
    error.restore();
    throw Cancelled("the call was interrupted");
  }

  if (const nb::object traceback = error.traceback()) {
    PyException_SetTraceback(error.value().ptr(), traceback.ptr());
  }
  throw CallbackError(error.value());
}

void prepare_callbacks() {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(&finish_callbacks));

  // A forked child lacks the threads that were running them.
  on_fork_in_child([] { running_callbacks = 0; });
}

}  // namespace headrace::python
