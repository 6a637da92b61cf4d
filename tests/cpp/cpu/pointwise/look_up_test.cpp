#include "cpu/pointwise/look_up.h"

#include <numeric>

#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(LookUp);

Array bytes_in_turn(std::int64_t count) {
  std::vector<std::uint8_t> bytes(count);
  std::ranges::iota(bytes, 0);
  return Array::of(bytes);
}

TEST_P(LookUp, FindsEachEntryAtAnyStrides) {
  const Array table = Array::random({256}, 127, DataType::int8);

  for (const std::int64_t width : {0, 1, 15, 16, 17, 48, 64, 95, 257, 40'000}) {
    const Array bytes = bytes_in_turn(2 * 3 * 2 * width).reshape({2, 3, 2 * width});

    for (const Array& input : {bytes, bytes.slice(2, width, width), bytes.slice(2, 0, width, 2),
                               bytes.slice(1, 1, 2).slice(2, 0, width), bytes.permute({2, 0, 1})}) {
      const auto reference = [&](const Shape& index) {
        return table.at({static_cast<std::int64_t>(input.at(index))});
      };
      for (const int threads : {1, 3}) {
        ASSERT_TRUE(matches(run<LookUpKernel>(NoParameters(), {input, table}, input.shape(),
                                              threads, DataType::int8),
                            reference));
      }
    }
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
