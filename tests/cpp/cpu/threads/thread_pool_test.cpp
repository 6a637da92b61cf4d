#include "cpu/threads/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <ctime>
#include <stdexcept>
#include <thread>
#include <vector>

#include "cpu/threads/task_memory.h"

namespace headrace::cpu {
namespace {

using namespace std::chrono_literals;

/// Whether each index runs exactly once, in a slot that is in range and that no other task holds.
bool covers(std::int64_t count, int threads) {
  std::vector<int> visits(count);
  std::vector<std::atomic<bool>> is_held(threads);

  parallel_for(count, threads, [&](std::int64_t index, int slot) {
    visits[index] += is_held.at(slot).exchange(true) ? 2 : 1;
    std::this_thread::yield();
    is_held[slot] = false;
  });
  return visits == std::vector(count, 1);
}

/// Whether a worker joins in, given ample time and a processor to run on.
bool gets_help() {
  if (available_threads() == 1) {
    return true;
  }

  const auto deadline = std::chrono::steady_clock::now() + 10s;
  std::atomic<bool> helped = false;
  parallel_for(2, 2, [&](std::int64_t /*index*/, int slot) {
    if (slot != 0) {
      helped = true;
    }
    while (!helped && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
  });
  return helped;
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 3, 64, 300}) {
    for (const std::int64_t count : {0, 1, 2, 3, 1000}) {
      EXPECT_TRUE(covers(count, threads));
    }
  }
}

TEST(ThreadPool, BeginsEachSlotWithItsOwnShare) {
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  std::array<std::atomic<std::int64_t>, 2> firsts = {-1, -1};

  parallel_for(10, 2, [&](std::int64_t index, int slot) {
    if (firsts[slot] < 0) {
      firsts[slot] = index;
    }
    while (available_threads() > 1 && firsts[1 - slot] < 0 &&
           std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
  });
  EXPECT_EQ(firsts[0], 0);
  EXPECT_EQ(firsts[1], available_threads() > 1 ? 5 : -1);
}

TEST(TaskMemory, IsNeverSharedByTasksThatNestOrOverlap) {
  // The larger size is more than a thread has of its own.
  for (const std::int64_t bytes : {4 << 10, 3 << 20}) {
    std::vector<std::byte> workspace(4 * bytes);
    const Launch launch{.workspace = workspace.data()};

    parallel_for(8, 2, [&](std::int64_t index, int slot) {
      const TaskMemory outer(launch, slot, bytes);
      const auto mark = static_cast<std::byte>(index + 1);
      std::fill_n(outer.bytes(), bytes, mark);

      const TaskMemory inner(launch, 2 + slot, bytes);
      std::fill_n(inner.bytes(), bytes, std::byte{0});
      std::this_thread::yield();
      EXPECT_EQ(std::count(outer.bytes(), outer.bytes() + bytes, mark), bytes);
    });
  }
}

TEST(ThreadPool, ServesManyCallersThatNest) {
  std::vector<std::jthread> callers;
  callers.reserve(6);
  for (int caller = 0; caller < 6; ++caller) {
    callers.emplace_back([] {
      for (int call = 0; call < 50; ++call) {
        parallel_for(3, 3, [](std::int64_t /*index*/, int /*slot*/) { EXPECT_TRUE(covers(5, 4)); });
      }
    });
  }
}

TEST(ThreadPool, WakesACallerThatSleptThroughALongTask) {
  std::array<int, 2> finished{};
  parallel_for(2, 2, [&](std::int64_t index, int slot) {
    std::this_thread::sleep_for(slot == 0 ? 5ms : 30ms);
    ++finished[index];
  });
  EXPECT_EQ(finished, (std::array{1, 1}));
}

TEST(ThreadPool, PassesAnExceptionToTheCaller) {
  for (std::int64_t failing = 0; failing < 8; ++failing) {
    const auto task = [&](std::int64_t index, int /*slot*/) {
      std::this_thread::sleep_for(100us);
      if (index >= failing) {
        throw std::range_error("failed");
      }
    };
    EXPECT_THROW(parallel_for(8, 4, task), std::range_error);
  }
  EXPECT_TRUE(gets_help());
}

TEST(ThreadPool, SleepsWhenIdleAndWakesAgain) {
  ASSERT_TRUE(gets_help());
  std::this_thread::sleep_for(20ms);

  // A worker that never slept would use ten times the limit.
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(100ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);

  EXPECT_TRUE(gets_help());
}

TEST(ThreadPool, LetsWorkersSleepThroughBriefWorkUnlessItGoesOn) {
  ASSERT_TRUE(gets_help());
  std::this_thread::sleep_for(100ms);

  std::atomic<bool> helped = false;
  const auto run_briefly = [&](std::chrono::microseconds pause) {
    const auto task = [&](std::int64_t /*index*/, int slot) {
      if (slot != 0) {
        helped = true;
      }
      std::this_thread::sleep_for(pause);
      std::this_thread::yield();
    };
    parallel_for(2, 2, task, 100'000);
  };

  for (int call = 0; call < 5; ++call) {
    run_briefly(2ms);
  }
  EXPECT_FALSE(helped);

  const auto deadline = std::chrono::steady_clock::now() + 10s;
  while (available_threads() > 1 && !helped) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    run_briefly(0us);
  }
}

// ThreadSanitizer cannot start a thread in such a child, so a run under it must filter this out.
TEST(ThreadPool, WorksAfterAForkInTheMiddleOfACall) {
  std::atomic<bool> is_calling = false;
  const std::jthread caller([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      parallel_for(4, 2, [](std::int64_t /*index*/, int /*slot*/) {});
      is_calling = true;
    }
  });

  // A thread allocates as it starts, and AddressSanitizer may leave a child with the
  // allocator's lock held. So both the caller and a worker must be running before the first fork.
  while (!is_calling) {
    std::this_thread::yield();
  }
  ASSERT_TRUE(gets_help());

  for (int attempt = 0; attempt < 10; ++attempt) {
    std::this_thread::sleep_for(1ms);
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      _exit(covers(100, 4) && gets_help() ? 0 : 1);
    }

    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

TEST(ThreadPool, LetsTheProcessExitInTheMiddleOfACall) {
  const auto exit_while_busy = [] {
    alarm(20);
    std::thread([] {
      while (true) {
        parallel_for(4, 2, [](std::int64_t /*index*/, int /*slot*/) {});
      }
    }).detach();
    std::this_thread::sleep_for(5ms);
    std::exit(7);
  };

  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_while_busy(), ::testing::ExitedWithCode(7), "");
}

TEST(SharedWork, KeepsSmallWorkOnTheCaller) {
  EXPECT_EQ(SharedWork(1000, 1, 8).threads(), 1);
  EXPECT_EQ(SharedWork(1000, 1e6, 8).threads(), 8);
}

}  // namespace
}  // namespace headrace::cpu
