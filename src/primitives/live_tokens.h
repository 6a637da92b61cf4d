#pragma once

#include <vector>

#include "primitives/pointwise.h"

namespace headrace {

/// A mask hides a key if it lowers its score by this much more than another's. The weakest mask in
/// use is -10,000, and a bias for positions takes a little of that away. The key then has a weight
/// of exactly 0, unless its own score were some 8,900 higher than every other.
inline constexpr float hiding_distance = 9000;

struct LiveTokensParameters {
  /// What an attention does to its scores, which is found by running the program on scores of 0.
  struct Mask {
    PointwiseProgram scores;

    /// Of the scores [samples, heads..., queries, keys].
    std::size_t rank = 0;

    /// If so, only the queries of live tokens count. Else all do.
    bool queries_are_tokens = false;

    auto operator<=>(const Mask&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  std::vector<Mask> masks;

  /// Measures from 0, and not from a query's best key. A query may then see no key at all, where
  /// a softmax would spread it over them all.
  bool is_absolute = false;

  /// Whether a sample in which no token would be live has them all live instead.
  bool fills_empty_samples = false;

  auto operator<=>(const LiveTokensParameters&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// The fewest tokens that include the seeds, and each key that a mask does not hide from a query
/// that counts. Each sample is decided alone.
///
/// Inputs: the boolean seeds [samples, tokens], then each mask's operands. All have any strides,
/// and broadcast along samples and tokens. Output: boolean [samples, tokens].
inline constexpr Primitive<LiveTokensParameters> live_tokens_primitive{"live_tokens"};

}  // namespace headrace
