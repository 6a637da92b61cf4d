#pragma once

#include <algorithm>
#include <span>

#include "base/checkpoint.h"
#include "ops/generation/request.h"

namespace headrace {

/// Calls `visit` with each token that would end a run of `size` tokens that `sequence` has already.
template <class Token, class Visitor>
void for_each_repeating_token(std::span<const Token> sequence, std::size_t size,
                              const Visitor& visit) {
  Pacer pacer;
  for (std::size_t first = 0; size > 0 && first + size <= sequence.size(); ++first) {
    pacer.advance(static_cast<std::int64_t>(size));
    if (std::ranges::equal(sequence.subspan(first, size - 1), sequence.last(size - 1))) {
      visit(sequence[first + size - 1]);
    }
  }
}

/// Applies the request's penalties, masks and other rules to the scores of the token after
/// `sequence`, which is one of that sample's. A token that is ruled out gets the lowest float.
void apply_token_rules(const SearchRequest& request, std::int64_t sample, const Tokens& sequence,
                       std::span<float> scores);

}  // namespace headrace
