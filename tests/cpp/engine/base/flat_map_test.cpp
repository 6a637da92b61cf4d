#include "base/flat_map.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace headrace::testing {
namespace {

struct Colliding {
  int number = 0;

  friend bool operator==(Colliding, Colliding) = default;

  friend bool operator<(Colliding left, Colliding right) { return left.number < right.number; }
};

}  // namespace
}  // namespace headrace::testing

template <>
struct std::hash<headrace::testing::Colliding> {
  std::size_t operator()(headrace::testing::Colliding key) const { return key.number % 7; }
};

namespace headrace::testing {
namespace {

template <class Key>
void expect_to_agree_with_a_standard_map() {
  FlatMap<Key, int> flat;
  std::map<Key, int> standard;
  std::mt19937 random(1);

  for (int step = 0; step < 3000; ++step) {
    const Key key{static_cast<int>(random() % 1000)};
    ASSERT_EQ(flat.contains(key), standard.contains(key));
    ASSERT_EQ(flat.try_emplace(key, step).second, standard.try_emplace(key, step).second);
  }

  for (const auto& [key, step] : standard) {
    EXPECT_EQ(flat.at(key), step);
  }
  EXPECT_EQ(flat.find(Key{1000}), nullptr);
  EXPECT_THROW(flat.at(Key{1000}), std::out_of_range);
}

TEST(FlatMap, AgreesWithAStandardMap) {
  expect_to_agree_with_a_standard_map<int>();
}

TEST(FlatMap, TellsApartKeysWithOneHash) {
  expect_to_agree_with_a_standard_map<Colliding>();
}

}  // namespace
}  // namespace headrace::testing
