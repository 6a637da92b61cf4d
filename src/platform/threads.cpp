#include "platform/threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace headrace {

void name_this_thread(const char* name) {
  pthread_setname_np(pthread_self(), name);
}

void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t value,
                std::chrono::steady_clock::time_point deadline) {
  const std::chrono::nanoseconds time = deadline.time_since_epoch();
  const timespec until{time.count() / std::nano::den, time.count() % std::nano::den};
  syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, value, &until, nullptr,
          FUTEX_BITSET_MATCH_ANY);
}

void futex_wake_one(const std::atomic<std::uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
}

}  // namespace headrace
