#include "runtime/memory/arena.h"

#include <gtest/gtest.h>

#include "cpu/device.h"

namespace headrace {
namespace {

constexpr std::size_t megabyte = 1 << 20;

TEST(Arena, ShrinksAfterASpike) {
  Arena arena(cpu::device());
  arena.reserve(100 * megabyte);

  for (int call = 1; call < Arena::calls_before_shrinking; ++call) {
    arena.reserve(call == 5 ? 2 * megabyte : megabyte);
  }
  EXPECT_GE(arena.capacity(), 100 * megabyte);

  arena.reserve(megabyte);
  EXPECT_GE(arena.capacity(), 2 * megabyte);
  EXPECT_LE(arena.capacity(), 4 * megabyte);
}

TEST(Arena, KeepsItsMemoryWhileLargeCallsRecur) {
  Arena arena(cpu::device());
  arena.reserve(100 * megabyte);
  const std::size_t capacity = arena.capacity();

  for (int call = 0; call < 10 * Arena::calls_before_shrinking; ++call) {
    arena.reserve(call % 10 == 0 ? 80 * megabyte : megabyte);
    ASSERT_EQ(arena.capacity(), capacity);
  }
}

}  // namespace
}  // namespace headrace
