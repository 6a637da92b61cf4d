#pragma once

#include "rewrite/liveness/liveness.h"
#include "rewrite/liveness/sequences.h"
#include "rewrite/matching/replacement.h"

namespace headrace {

/// A node that reads only some tokens of an input, and is none the worse for zeros in the others.
/// Which they are, its *seeds*, is known before any attention has run.
struct TokenReader {
  enum class Kind : std::uint8_t {
    /// It multiplies or selects by a mask.
    masking,

    /// It is a product that sums the tokens with weights.
    weighing,

    /// It is a Slice, or one of the Gathers.
    picking,

    /// It is an attention whose queries are no tokens of that sequence. Its mask stands for seeds.
    attending,
  };

  Kind kind = Kind::masking;
  const Node* node = nullptr;
  std::size_t input = 0;
  Demand rows;
};

std::optional<TokenReader> find_token_reader(const Node& node, std::size_t input,
                                             const Sequences& sequences, const Maskings& maskings);

/// A boolean that broadcasts to [samples, tokens]. Not for one that is attending.
Term seeds_of(Insertion& added, const TokenReader& reader, const Maskings& maskings);

/// A boolean [samples, tokens] that is false throughout.
Term no_tokens(Insertion& added, const Dims& sizes);

/// The seeds, and the keys that these masks leave visible.
Term live_tokens(Insertion& added, const Term& seeds, const std::vector<Mask>& masks,
                 LiveTokensParameters parameters);

}  // namespace headrace
