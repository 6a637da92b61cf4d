#pragma once

#include "primitives/primitive.h"

namespace headrace {

struct LinearAttentionParameters {
  /// The delta rule: a token stores only what the state does not already give for its key.
  bool corrects = false;
};

Cost cost_of_linear_attention(const Operands& operands);

/// For each token in turn, with a state S of [depth, width] for each head:
///
///     S = decay * S
///     S = S + key (x) (corrects ? rate * (value - key * S) : value)
///     result = query * S
///
/// All operands are float32. Inputs: dense query and key [batch, tokens, heads, depth], value
/// [batch, tokens, state heads, width] and state [batch, state heads, depth, width]; then, with any
/// strides, decay [batch, tokens, state heads, depth] and rate [batch, tokens, state heads].
/// Outputs: the results [batch, tokens, result heads, width], the last state, and optionally the
/// state after each token [batch, tokens, state heads, depth, width].
///
/// Each count of heads divides that of the results, and the keys' that of the states. Neighbouring
/// heads share one of an operand that has fewer.
inline constexpr Primitive<LinearAttentionParameters> linear_attention_primitive{
    "linear_attention", &cost_of_linear_attention};

}  // namespace headrace
