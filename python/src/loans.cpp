#include "loans.h"

#include <condition_variable>
#include <mutex>
#include <utility>

namespace headrace::python {
namespace {

struct Mailbox {
  std::mutex mutex;
  std::condition_variable filled;
  std::vector<PyObject*> objects;

  /// Guarded by the GIL.
  bool has_collector = false;
};

/// Never destroyed, since work may end during an exit. A forked child gets a new one, because it
/// lacks the collecting thread and the mutex may be held.
Mailbox* mailbox = new Mailbox();

void hand_back(PyObject* object) {
  const std::scoped_lock lock(mailbox->mutex);
  mailbox->objects.push_back(object);
  mailbox->filled.notify_one();
}

}  // namespace

std::shared_ptr<void> lend(nb::handle object) {
  if (!std::exchange(mailbox->has_collector, true)) {
    PythonCode("headrace._future", "start_collector")();
  }
  return {object.inc_ref().ptr(), &hand_back};
}

nb::handle lent_object(const std::shared_ptr<void>& owner) {
  const auto* deleter = std::get_deleter<decltype(&hand_back)>(owner);
  return deleter != nullptr && *deleter == &hand_back ? static_cast<PyObject*>(owner.get())
                                                      : nullptr;
}

void prepare_loans() {
  on_fork_in_child([] { mailbox = new Mailbox(); });
}

nb::list collect_returned(std::optional<double> timeout) {
  std::vector<PyObject*> objects;
  {
    const ReleasedGil released;
    std::unique_lock lock(mailbox->mutex);
    const auto is_filled = [] { return !mailbox->objects.empty(); };
    if (timeout) {
      mailbox->filled.wait_for(lock, std::chrono::duration<double>(*timeout), is_filled);
    } else {
      mailbox->filled.wait(lock, is_filled);
    }
    objects.swap(mailbox->objects);
  }

  nb::list list;
  for (PyObject* object : objects) {
    list.append(nb::steal(object));
  }
  return list;
}

}  // namespace headrace::python
