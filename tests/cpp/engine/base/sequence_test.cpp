#include "base/sequence.h"

#include <random>

#include "graphs.h"

namespace headrace::testing {
namespace {

TEST(Sequence, EditsAnywhereMatchAVectorAndLeaveEarlierVersionsAlone) {
  const auto item = [](std::int64_t number) { return Tensor::from(std::vector{number}, {}); };
  std::vector<std::int64_t> numbers = {-1, -2, -3};
  Tensor sequence = Tensor::sequence(DataType::int64, {item(-1), item(-2), item(-3)});

  std::minstd_rand random(0);
  std::vector<std::pair<Tensor, std::vector<std::int64_t>>> versions;

  for (std::int64_t step = 0; step < 1000; ++step) {
    versions.emplace_back(sequence, numbers);
    const bool erases = !numbers.empty() && random() % 10 < (step < 500 ? 3 : 8);
    const std::size_t last = numbers.size() - (erases ? 1 : 0);
    const std::int64_t position =
        std::array<std::size_t, 3>{0, last, random() % (last + 1)}[step / 50 % 3];

    if (erases) {
      sequence = Sequence::erased(sequence, position);
      numbers.erase(numbers.begin() + position);
    } else {
      sequence = Sequence::inserted(sequence, position, item(step));
      numbers.insert(numbers.begin() + position, step);
    }
  }

  for (const auto& [version, expected] : versions) {
    ASSERT_EQ(Sequence::of(version).size(), std::ssize(expected));
    ASSERT_EQ(version.items().size(), expected.size());

    for (std::size_t index = 0; index < expected.size(); ++index) {
      ASSERT_EQ(Sequence::of(version).at(index).values<std::int64_t>()[0], expected[index]);
      ASSERT_EQ(version.items()[index].values<std::int64_t>()[0], expected[index]);
    }
  }
}

}  // namespace
}  // namespace headrace::testing
