#pragma once

#include "graph/inference.h"
#include "ops/generation/search.h"

namespace headrace {

/// What an input of a decoder is at each step. It is made from an input of the node, which has a
/// row for each sample where the decoder has one for each beam.
struct DecoderInput {
  enum class Role : std::uint8_t {
    /// Each row's last token, or all of them. The node has no input for these.
    last_token,
    all_tokens,

    /// [rows, 1], one higher at each step.
    position,

    /// [rows, length], with a 1 for each token after the prompt.
    growing_mask,

    /// The decoder's next output after the logits, from the step before and the row's parent.
    cache,

    /// The same at each step.
    per_sample,

    /// That, and the same for all rows.
    whole,

    // These two are for a decoder that is written for a cache that stays in place. It is handed one
    // that follows the beams, so each row is a search of its own. The node has no input for them.

    /// The number of tokens in the cache.
    past_length,

    /// Zeros [rows, 1, length].
    indirection,
  };

  Role role = Role::whole;

  /// The axis of a cache that runs over the rows.
  std::size_t row_axis = 0;

  /// What the decoder was built for.
  Facts facts{};

  /// Its value for the decoder's next call. `previous` is the node's input at first, and then the
  /// last value, or for a cache the decoder's output. Throws `InputError` if it does not fit
  /// `facts`.
  Tensor next(const Tensor& previous, const Search& search, const SearchRequest& request) const;
};

/// Repeats each sample's row, along the first axis, for all its beams.
Tensor repeat_for_beams(const Tensor& tensor, const SearchRequest& request);

}  // namespace headrace
