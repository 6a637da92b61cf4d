#pragma once

#include <cstdint>
#include <list>
#include <mutex>

// A forked child has only the thread that forked. These keep it from inheriting another's half-done
// work.

namespace headrace {

/// What a fork calls. Any may be null.
struct ForkHandlers {
  void (*before)() = nullptr;
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
};

/// For the rest of the process. The result lets a static variable's initializer call it.
bool on_fork(const ForkHandlers& handlers);

/// How many forks lie between the first process and this one.
std::uint64_t fork_count();

/// A fork waits until no other thread holds it, so a child finds it free and its data whole. While
/// one is held, no other may be taken, made or destroyed.
class ForkSafeMutex {
 public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();

  void lock() { entry_->lock(); }

  void unlock() { entry_->unlock(); }

 private:
  std::list<std::mutex>::iterator entry_;
};

}  // namespace headrace
