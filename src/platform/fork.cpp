#include "platform/fork.h"

#include <pthread.h>

#include <atomic>

namespace headrace {
namespace {

std::atomic<std::uint64_t> forks = 0;
std::mutex list_mutex;

// Never destroyed: a model in a static variable may outlive it otherwise.
std::list<std::mutex>& mutexes() {
  static auto* const instance = new std::list<std::mutex>();
  return *instance;
}

void lock_all() {
  list_mutex.lock();
  for (std::mutex& mutex : mutexes()) {
    mutex.lock();
  }
}

void unlock_all() {
  for (std::mutex& mutex : mutexes()) {
    mutex.unlock();
  }
  list_mutex.unlock();
}

void enter_child() {
  ++forks;
  unlock_all();
}

[[maybe_unused]] const bool guards_forks = on_fork({&lock_all, &unlock_all, &enter_child});

}  // namespace

bool on_fork(const ForkHandlers& handlers) {
  return pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child) == 0;
}

std::uint64_t fork_count() {
  return forks;
}

ForkSafeMutex::ForkSafeMutex() {
  const std::scoped_lock lock(list_mutex);
  entry_ = mutexes().emplace(mutexes().end());
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::scoped_lock lock(list_mutex);
  mutexes().erase(entry_);
}

}  // namespace headrace
