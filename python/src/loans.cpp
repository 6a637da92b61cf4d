#include "loans.h"

#include <pthread.h>

#include <condition_variable>
#include <mutex>
#include <utility>

#include "streams.h"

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

[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { mailbox = new Mailbox(); });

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

nb::list collect_returned(std::optional<double> timeout) {
  std::vector<PyObject*> objects;
  {
    const ReleasedGil released;
    std::unique_lock lock(mailbox->mutex);
    mailbox->filled.wait_until(lock, to_deadline(timeout),
                               [] { return !mailbox->objects.empty(); });
    objects.swap(mailbox->objects);
  }

  nb::list list;
  for (PyObject* object : objects) {
    list.append(nb::steal(object));
  }
  return list;
}

}  // namespace headrace::python
