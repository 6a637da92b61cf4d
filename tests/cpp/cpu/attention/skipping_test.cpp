#include <cmath>

#include "cpu/attention/attention.h"
#include "harness.h"
#include "masks.h"

// Attention leaves out the keys that a mask hides, and the padding between ragged rows.

namespace headrace::cpu::testing {
namespace {

constexpr double lowest = std::numeric_limits<float>::lowest();

const PointwiseProgram masking = program_of(2, {{Function::add, float32, {0, 1}}});

/// The same function. But the score comes in twice, so no key counts as hidden.
const PointwiseProgram opaque_masking =
    program_of(2, {{Function::maximum, float32, {0, 0}}, {Function::add, float32, {2, 1}}});

SUITE_ON_EACH_TARGET(SkippedKeys);
SUITE_ON_EACH_TARGET(RaggedAttention);

using Sees = std::function<bool(std::int64_t query, std::int64_t key)>;

Array additive_mask(std::int64_t queries, std::int64_t keys, const Sees& sees,
                    double hidden = lowest) {
  Array mask = Array::blank({queries, keys});
  for_each_index(mask.shape(), [&](const Shape& index) {
    mask.set(index, sees(index[0], index[1]) ? 0 : hidden);
  });
  return mask;
}

bool is_causal(std::int64_t query, std::int64_t key) {
  return key <= query;
}

Range visible_keys(const PointwiseProgram& program, const Array& mask, Range queries) {
  const std::array operands = {&mask.layout};
  const std::array<const std::byte*, 1> addresses = {mask.data()};
  const std::int64_t keys = mask.shape()[1];
  const Array scores = Array::blank({queries.count, keys});

  const ScoreProgram scoring(program, operands, mask.shape());
  return scoring.can_hide_keys()
             ? scoring.visible_keys({queries}, keys, ScoreProgram::Hiding::lowers, addresses,
                                    float_tile(reinterpret_cast<float*>(scores.data()), keys))
             : Range{0, keys};
}

TEST_P(SkippedKeys, AreTheTilesThatNoQueryOfABlockSees) {
  const auto in_window = [](std::int64_t query, std::int64_t key) {
    return key <= query && key > query - 20;
  };

  for (const double hidden : {-1e4, lowest, -infinity}) {
    const Array causal = additive_mask(300, 300, is_causal, hidden);
    EXPECT_EQ(visible_keys(masking, causal, {16, 48}), (Range{0, 64}));
    EXPECT_EQ(visible_keys(masking, causal, {17, 48}), (Range{0, 128}));
    EXPECT_EQ(visible_keys(masking, causal, {290, 10}), (Range{0, 300}));
    EXPECT_EQ(visible_keys(masking, additive_mask(300, 300, in_window, hidden), {150, 48}),
              (Range{128, 128}));
    EXPECT_EQ(visible_keys(opaque_masking, causal, {16, 48}), (Range{0, 300}));
  }
  EXPECT_EQ(visible_keys(masking, additive_mask(300, 300, is_causal, -100), {16, 48}),
            (Range{0, 300}));
}

TEST_P(SkippedKeys, AreNotThoseThatAFallingProgramShowsAtLowScores) {
  const PointwiseProgram falling = program_of(2, {{Function::subtract, float32, {1, 0}}});

  EXPECT_EQ(visible_keys(falling, additive_mask(1, 200, is_causal, -6000), {0, 1}).count, 200);
  EXPECT_EQ(visible_keys(falling, additive_mask(1, 200, is_causal, -1e4), {0, 1}).count, 64);
}

::testing::AssertionResult changes_no_bit(const std::vector<Array>& inputs, const Shape& shape) {
  for (const DataType precision : {float32, DataType::bfloat16}) {
    const auto attend = [&](const PointwiseProgram& program, int threads) {
      return run<AttentionKernel>(AttentionParameters{1, program, false, precision}, inputs, shape,
                                  threads);
    };

    const Array plain = attend(opaque_masking, 1);
    for (const int threads : {1, 3}) {
      if (auto result = same_bits(attend(masking, threads), plain); !result) {
        return result;
      }
    }
  }
  return ::testing::AssertionSuccess();
}

TEST_P(SkippedKeys, ChangeNoBit) {
  const std::vector<Sees> masks = {
      is_causal,
      [](std::int64_t query, std::int64_t key) { return std::abs(query - key) < 30; },
      [](std::int64_t /*query*/, std::int64_t key) { return key >= 70 && key < 150; },
      [](std::int64_t query, std::int64_t key) { return key <= query && key >= 100; },
      [](std::int64_t /*query*/, std::int64_t /*key*/) { return false; },
  };
  const Shape shape = {2, 2, 210, 32};

  for (const Sees& sees : masks) {
    for (const double hidden : {-20.0, -1e4, lowest, -infinity}) {
      const Array keys = Array::random({2, 1, 210, 32});
      ASSERT_TRUE(changes_no_bit(
          {Array::random(shape), keys, keys, additive_mask(210, 210, sees, hidden)}, shape));
    }
  }
}

TEST_P(SkippedKeys, FollowEachHeadsOwnMask) {
  const Array mask = Array::blank({3, 1, 200});
  for_each_index(mask.shape(), [&](const Shape& index) {
    mask.set(index, index[2] / 64 == index[0] ? 0 : lowest);
  });

  const Array heads = Array::random({3, 200, 8});
  EXPECT_TRUE(changes_no_bit({heads, heads, heads, mask}, heads.shape()));
}

TEST_P(SkippedKeys, LeaveThePassesOfLongSumsInPlace) {
  const Array mask = additive_mask(
      1, 9000, [](std::int64_t /*query*/, std::int64_t key) { return key > 1500 && key < 8300; });
  const Array keys = Array::random({9000, 32});

  for (const std::int64_t queries : {16, 20}) {
    EXPECT_TRUE(changes_no_bit({Array::random({queries, 32}), keys, keys, mask}, {queries, 32}));
  }
}

TEST_P(SkippedKeys, StillPassOnWhatIsHugeOrNotFinite) {
  const Array mask = additive_mask(20, 200, is_causal, -1e4);

  for (const double special : {1e6, infinity, not_a_number}) {
    for (std::size_t operand = 0; operand < 3; ++operand) {
      for (const Array& keys : {Array::random({200, 8}), Array::random({8, 200}).permute({1, 0})}) {
        const std::vector inputs = {Array::random({20, 8}), keys, Array::random({200, 8}), mask};
        inputs[operand].set({operand == 0 ? 3 : 197, 5}, special);
        EXPECT_TRUE(changes_no_bit(inputs, {20, 8}));
      }
    }
  }
}

/// Those positions along an axis, as a dense array.
Array taken(const Array& source, std::size_t axis, const RaggedSample& sample) {
  Shape shape = source.shape();
  shape[axis] = sample.rows.count;

  Array result = Array::blank(shape);
  for_each_index(shape, [&](const Shape& index) {
    Shape place = index;
    place[axis] = sample.positions[index[axis]];
    result.set(index, source.at(place));
  });
  return result;
}

/// Each sample must get the bits of attention over its live tokens alone. Two query heads share
/// each key head.
void check_ragged(const Array& live, const Array& bias, DataType precision) {
  const std::int64_t samples = live.shape()[0];
  const std::int64_t tokens = live.shape()[1];
  const Array table = find_rows(live);

  // From [samples, tokens, heads, group, width], and back to such rows.
  const auto heads_of = [](const Array& rows) { return rows.permute({0, 2, 3, 1, 4}); };
  const auto rows_of = [&](const Array& heads, const RaggedSample& sample) {
    const Array rows = heads.permute({0, 3, 1, 2, 4});
    return heads_of(rows.reshape({1, samples * tokens, 3, rows.shape()[3], 32})
                        .slice(1, sample.rows.first, sample.rows.count));
  };

  const Array query = heads_of(Array::random({samples, tokens, 3, 2, 32}));
  const Array key = heads_of(Array::random({samples, tokens, 3, 1, 32}));
  const Array value = heads_of(Array::random({samples, tokens, 3, 1, 32}));
  const AttentionParameters parameters{0.5, masking, false, precision};

  for (const int threads : {1, 3}) {
    const Array result =
        run<AttentionKernel>(parameters, {query, key, value, table, bias}, query.shape(), threads);

    for (std::int64_t index = 0; index < samples; ++index) {
      const RaggedSample sample = RaggedRows(table.data(), tokens)[index];
      const Array own_bias = taken(taken(bias.slice(0, index, 1), 3, sample), 4, sample);
      const Array queries = rows_of(query, sample);

      ASSERT_TRUE(same_bits(
          rows_of(result, sample),
          run<AttentionKernel>(AttentionParameters{0.5, opaque_masking, false, precision},
                               {queries, rows_of(key, sample), rows_of(value, sample), own_bias},
                               queries.shape())));
    }
  }
}

TEST_P(RaggedAttention, KeepsSamplesApartAndScoresAtTheOriginalPositions) {
  const Array live =
      mask_of({"111111111110000000000", "000000000000000000000", "000000000000000001111",
               "101100111110001000011", "111111111111111111111", "000000100000000000000"});

  for (const DataType precision : {float32, DataType::bfloat16}) {
    check_ragged(live, Array::random({6, 3, 2, 21, 21}), precision);
    check_ragged(mask_of({"1", "0", "1"}), Array::random({3, 1, 1, 1, 1}), precision);
  }
}

TEST_P(RaggedAttention, SkipsHiddenKeysToo) {
  const Array live = Array::blank({3, 200}, DataType::boolean);
  for_each_index(live.shape(), [&](const Shape& index) {
    const std::int64_t token = index[1];
    const std::array is_live = {token < 150, token >= 30, token % 7 != 3};
    live.set(index, is_live[index[0]] ? 1 : 0);
  });

  const auto in_window = [](std::int64_t query, std::int64_t key) {
    return std::abs(query - key) < 9;
  };
  for (const Sees& sees : {Sees(is_causal), Sees(in_window)}) {
    check_ragged(live, additive_mask(200, 200, sees).expand({3, 1, 1, 200, 200}), float32);
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
