#include "runtime/memory/output_memory.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <optional>

#include "base/memory_budget.h"
#include "base/sanitizer.h"

namespace headrace {
namespace {

constexpr std::int64_t large = 5 << 20;

/// One call's only output, filled with a mark.
Tensor call(OutputMemory& memory, std::int64_t bytes, std::uint8_t mark = 0) {
  memory.begin_call();
  Tensor output = memory.make(DataType::uint8, {bytes});
  std::fill_n(static_cast<std::uint8_t*>(output.data()), bytes, mark);
  return output;
}

/// Whether the next output still has a mark, which fresh pages do not.
bool inherits(OutputMemory& memory, std::int64_t bytes, std::uint8_t mark) {
  memory.begin_call();
  return *static_cast<const std::uint8_t*>(memory.make(DataType::uint8, {bytes}).data()) == mark;
}

TEST(OutputMemory, NeverTakesWhatACallerStillHolds) {
  std::optional<OutputMemory> memory(1);
  std::vector<Tensor> held;

  for (std::uint8_t mark = 1; mark < 8; ++mark) {
    held.push_back(call(*memory, large, mark));
    call(*memory, large);
  }
  memory.reset();

  for (std::size_t index = 0; index < held.size(); ++index) {
    const auto* bytes = static_cast<const std::uint8_t*>(held[index].data());
    EXPECT_EQ(std::count(bytes, bytes + large, index + 1), large);
  }
}

TEST(OutputMemory, ServesALaterOutputOfAboutTheSameSize) {
  OutputMemory memory(1);
  call(memory, 2 * large, 7);

  // The sanitizer's builds keep nothing.
  EXPECT_EQ(inherits(memory, 2 * large + 1000, 7), !has_address_sanitizer);
  EXPECT_EQ(inherits(memory, 3 * large / 2, 7), !has_address_sanitizer);
  EXPECT_FALSE(inherits(memory, large, 7));
}

TEST(OutputMemory, ForgetsWhatGoesUnused) {
  OutputMemory memory(1);
  call(memory, large, 7);
  for (int index = 0; index < 40; ++index) {
    call(memory, 1);
  }
  EXPECT_FALSE(inherits(memory, large, 7));
}

TEST(OutputMemory, KeepsNothingUnderAMemoryLimit) {
  const auto budget = MemoryBudget::of(2 * large);
  const MemoryBudget::Scope scope(budget.get());

  OutputMemory memory(1);
  call(memory, large);
  EXPECT_EQ(MemoryBudget::room(), 2 * large);
}

}  // namespace
}  // namespace headrace
