#include "cpu/attention/attention.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

constexpr float scale = 0.7F;

const PointwiseProgram add_mask = program_of(2, {{Function::add, float32, {0, 1}}});

SUITE_ON_EACH_TARGET(Attention);

Array attend(const std::vector<Array>& inputs, const Shape& shape,
             const PointwiseProgram& scores = {}, int threads = 1) {
  return run<AttentionKernel>(AttentionParameters{scale, scores}, inputs, shape, threads);
}

using Adjustment = std::function<double(double score, const Shape& index)>;

/// Compares with the steps done one after another in float64.
::testing::AssertionResult attends(const std::vector<Array>& inputs, const Shape& shape,
                                   const PointwiseProgram& program = {},
                                   const Adjustment& adjust = {}) {
  const Array& values = inputs[2];
  std::vector<double> weights(values.shape()[values.layout.rank() - 2]);

  const auto weigh = [&](const Shape& index, std::int64_t query) {
    double peak = -infinity;
    for (std::int64_t key = 0; key < std::ssize(weights); ++key) {
      double score = 0;
      for (std::int64_t step = 0; step < inputs[0].shape().back(); ++step) {
        score += scale * inputs[0].at(with_last(index, query, step)) *
                 inputs[1].at(with_last(index, key, step));
      }
      weights[key] = adjust ? adjust(score, with_last(index, query, key)) : score;
      peak = std::max(peak, weights[key]);
    }

    double total = 0;
    for (double& weight : weights) {
      weight = std::exp(weight - peak);
      total += weight;
    }
    for (double& weight : weights) {
      weight /= total;
    }
  };

  const auto reference = [&](const Shape& index) {
    if (index.back() == 0) {
      weigh(index, index[index.size() - 2]);
    }
    double sum = 0;
    for (std::int64_t key = 0; key < std::ssize(weights); ++key) {
      sum += weights[key] * values.at(with_last(index, key, index.back()));
    }
    return sum;
  };
  return matches(attend(inputs, shape, program), reference, {0, 16 * epsilon});
}

/// As a transformer has them: views of [batch, length, heads * width].
Array split_heads(std::int64_t batch, std::int64_t heads, std::int64_t length, std::int64_t width) {
  return Array::random({batch, length, heads, width}).permute({0, 2, 1, 3});
}

TEST_P(Attention, IsRightAroundItsTiles) {
  for (const std::int64_t queries : {0, 1, 4, 5, 8, 9, 16, 17, 49}) {
    for (const std::int64_t keys : {0, 1, 15, 16, 17, 64, 65, 130}) {
      for (const auto& [depth, width] : {std::pair(0, 3), {1, 1}, {16, 32}, {19, 67}, {3, 0}}) {
        ASSERT_TRUE(attends({Array::random({queries, depth}), Array::random({keys, depth}),
                             Array::random({keys, width})},
                            {queries, width}));
      }
    }
  }
  EXPECT_TRUE(attends({Array::random({13, 8}), Array::random({5000, 8}), Array::random({5000, 8})},
                      {13, 8}));
}

TEST_P(Attention, KeysAndValuesOfFloat16GiveTheBitsOfTheSameInFloat32) {
  for (const std::int64_t rows : {1, 3, 4, 9, 30}) {
    for (const auto& [keys, width] : {std::pair(1, 1), {17, 19}, {300, 64}}) {
      const Array queries = Array::random({rows, width});
      const Array halves = cast_to(DataType::float16, Array::random({keys, width}, 0.01));
      const Array floats = cast_to(float32, halves);

      ASSERT_TRUE(same_bits(attend({queries, halves, halves}, {rows, width}),
                            attend({queries, floats, floats}, {rows, width})));
    }
  }
}

TEST_P(Attention, ThreadsThatShareOneHeadsKeysGiveTheBitsOfOne) {
  for (const std::int64_t keys : {1000, 8192, 17000}) {
    const std::vector inputs = {Array::random({3, 24}), Array::random({keys, 24}),
                                Array::random({keys, 20})};
    EXPECT_TRUE(same_bits(attend(inputs, {3, 20}, {}, 3), attend(inputs, {3, 20})));
  }
}

TEST_P(Attention, ReadsViewsAndBroadcasts) {
  const Shape shape = {2, 3, 9, 8};
  const Array queries = split_heads(2, 3, 9, 20);
  const Array keys = split_heads(2, 3, 21, 20);
  const Array values = split_heads(2, 3, 21, 8);

  EXPECT_TRUE(attends({queries, keys, values}, shape));
  EXPECT_TRUE(attends({queries, keys.slice(1, 0, 1), Array::random({21, 8})}, shape));
  EXPECT_TRUE(attends({queries.slice(2, 0, 1), keys.slice(2, 0, 1), values}, shape));
  EXPECT_TRUE(attends(
      {Array::random({20, 9}).permute({1, 0}), Array::random({3, 20, 21}).permute({0, 2, 1}),
       Array::random({8, 21}).permute({1, 0})},
      shape));
}

TEST_P(Attention, StoresItsResultSoThatJoiningTheHeadsIsFree) {
  const Layout stored = AttentionKernel::stored_layout(Layout::dense(float32, {2, 3, 5, 7}));
  EXPECT_EQ(stored.shape, (Shape{2, 3, 5, 7}));
  EXPECT_TRUE(permuted(stored, {0, 2, 1, 3}).is_dense());

  const Layout grouped = AttentionKernel::stored_layout(Layout::dense(float32, {2, 3, 4, 5, 7}));
  EXPECT_EQ(grouped.shape, (Shape{2, 3, 4, 5, 7}));
  EXPECT_TRUE(permuted(grouped, {0, 3, 1, 2, 4}).is_dense());
}

TEST_P(Attention, AddsAPaddingMask) {
  // The last sample is all padding, which in float32 leaves every score equal.
  const Array mask = Array::blank({3, 1, 1, 37});
  for_each_index(mask.shape(), [&](const Shape& index) {
    mask.set(index, index.back() < 37 - 19 * index[0] ? 0 : std::numeric_limits<float>::lowest());
  });

  EXPECT_TRUE(
      attends({split_heads(3, 2, 37, 8), split_heads(3, 2, 37, 8), split_heads(3, 2, 37, 8), mask},
              {3, 2, 37, 8}, add_mask,
              [&](double score, const Shape& index) { return score + mask.at(index); }));
}

TEST_P(Attention, AddsEachHeadsOwnBiasWhereHeadsShareKeys) {
  // Some blocks of queries lie in one member of a group, and others in two.
  const std::vector inputs = {Array::random({2, 3, 70, 8}), Array::random({2, 1, 131, 8}),
                              Array::random({2, 1, 131, 8}), Array::random({3, 70, 131})};

  EXPECT_TRUE(attends(inputs, {2, 3, 70, 8}, add_mask, [&](double score, const Shape& index) {
    return score + inputs[3].at(index);
  }));
}

TEST_P(Attention, SelectsByABooleanMask) {
  // The first query sees no key, and so gets NaN.
  const Array mask = Array::blank({53, 53}, DataType::boolean);
  for_each_index(mask.shape(),
                 [&](const Shape& index) { mask.set(index, index[1] < index[0] ? 1 : 0); });
  const Array hidden = Array::of<float>({-std::numeric_limits<float>::infinity()});

  EXPECT_TRUE(attends(
      {split_heads(1, 2, 53, 8), split_heads(1, 2, 53, 8), split_heads(1, 2, 53, 8), mask, hidden},
      {1, 2, 53, 8}, program_of(3, {{Function::select, float32, {1, 0, 2}}}),
      [&](double score, const Shape& index) { return mask.at(index) != 0 ? score : -infinity; }));
}

TEST_P(Attention, GivesTheInfinitiesAndNanOfItsSteps) {
  for (const double special : {infinity, -infinity, not_a_number}) {
    for (std::size_t operand = 0; operand < 4; ++operand) {
      const std::vector inputs = {Array::random({19, 5}), Array::random({19, 5}),
                                  Array::random({19, 5}), Array::random({19, 19})};
      inputs[3].set({7, 17}, -infinity);
      inputs[operand].set({17, 2}, special);

      EXPECT_TRUE(attends(inputs, {19, 5}, add_mask, [&](double score, const Shape& index) {
        return score + inputs[3].at(index);
      }));

      // The same for few queries, of which one has the special value.
      std::vector<Array> few = inputs;
      few[0] = few[0].slice(0, 7, 2, 10);
      few[3] = few[3].slice(0, 7, 2, 10);
      EXPECT_TRUE(attends(few, {2, 5}, add_mask, [&](double score, const Shape& index) {
        return score + few[3].at(index);
      }));
    }
  }
}

TEST_P(Attention, CanGiveZerosToAQueryThatSeesNoKey) {
  const std::vector inputs = {Array::random({3, 8}), Array::random({21, 8}), Array::random({21, 8}),
                              Array::random({3, 1})};
  inputs[3].set({1, 0}, -infinity);

  const Array plain = attend(inputs, {3, 8}, add_mask);
  const Array guarded =
      run<AttentionKernel>(AttentionParameters{scale, add_mask, true}, inputs, plain.shape());
  EXPECT_TRUE(std::isnan(plain.at({1, 0})));
  EXPECT_TRUE(
      matches(guarded, [&](const Shape& index) { return index[0] == 1 ? 0 : plain.at(index); }));
}

/// The first `length` positions of a cache that has room for more, all of it NaN.
Array cache(std::int64_t heads, std::int64_t length, std::int64_t width) {
  Array used = Array::blank({2, heads, 1, length + 9, width}).slice(3, 0, length);
  const Array numbers = Array::random(used.shape());
  for_each_index(used.shape(), [&](const Shape& index) { used.set(index, numbers.at(index)); });
  return used;
}

TEST_P(Attention, ServesGroupsOfHeadsFromOneCache) {
  for (const auto& [group, queries] : {std::pair(1, 1), {3, 1}, {7, 2}, {5, 13}}) {
    const Shape shape = {2, 3, group, queries, 24};
    const Array mask = Array::random({2, 3, group, 1, 37});

    EXPECT_TRUE(attends({Array::random(shape), cache(3, 37, 24), cache(3, 37, 24), mask}, shape,
                        add_mask,
                        [&](double score, const Shape& index) { return score + mask.at(index); }));
  }
}

TEST_P(Attention, NeedsNoRoomForACopyOfTheCacheInAStep) {
  const Layout queries = Layout::dense(float32, {1, 2, 4, 1, 64});
  const Layout keys = Layout::dense(float32, {1, 2, 1, 1000, 64});
  const std::array inputs = {&queries, &keys, &keys};
  const std::array outputs = {&queries};

  const AttentionKernel kernel({}, {inputs, outputs});
  EXPECT_LT(kernel.workspace_bytes(), keys.byte_count() / 2 / 10);
}

TEST_P(Attention, GivesTheSameBitsWhicheverWayItReadsTheCache) {
  const Array queries = Array::random({40, 19});
  const Array keys = Array::random({70, 19});
  const Array values = Array::random({70, 83});
  const Array packed = attend({queries, keys, values}, {40, 83});

  const auto copy_into = [](const Array& target, const Array& source) {
    for_each_index(source.shape(),
                   [&](const Shape& index) { target.set(index, source.at(index)); });
    return target;
  };
  const auto layouts_of = [&](const Array& matrix) {
    const auto [rows, columns] = std::pair(matrix.shape()[0], matrix.shape()[1]);
    return std::array{
        matrix, copy_into(Array::blank({columns, rows}).permute({1, 0}), matrix),
        copy_into(Array::blank({rows, 2 * columns}).slice(1, 0, columns, 2), matrix),
        copy_into(Array::blank({rows, columns}).slice(0, rows - 1, rows, -1), matrix)};
  };

  for (const Array& stored_keys : layouts_of(keys)) {
    for (const Array& stored_values : layouts_of(values)) {
      for (std::int64_t count = 1; count <= 9; ++count) {
        ASSERT_TRUE(
            same_bits(attend({queries.slice(0, 5, count), stored_keys, stored_values}, {count, 83}),
                      packed.slice(0, 5, count)));
      }
    }
  }
}

TEST_P(Attention, GivesARowTheSameBitsInAnyCompany) {
  const std::vector inputs = {split_heads(3, 4, 101, 16), split_heads(3, 4, 90, 16),
                              split_heads(3, 4, 90, 16), Array::random({3, 1, 1, 90})};
  const Array whole = attend(inputs, {3, 4, 101, 16}, add_mask);

  for (const int threads : {2, 3, 8}) {
    EXPECT_TRUE(same_bits(attend(inputs, whole.shape(), add_mask, threads), whole));
  }

  std::vector<Array> part = inputs;
  for (Array& input : part) {
    input = input.slice(0, 1, 1);
  }
  part[0] = part[0].slice(2, 50, 1);
  EXPECT_TRUE(
      same_bits(attend(part, {1, 4, 1, 16}, add_mask), whole.slice(0, 1, 1).slice(2, 50, 1)));
}

}  // namespace
}  // namespace headrace::cpu::testing
