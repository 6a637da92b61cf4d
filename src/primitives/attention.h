#pragma once

#include "primitives/pointwise.h"

namespace headrace {

struct AttentionParameters {
  float scale = 1;

  /// An epilogue on the scaled scores [batch..., queries, keys]. Masks of every kind are this.
  PointwiseProgram scores;

  /// Whether weights that the softmax makes NaN become zero, as PyTorch has it for a query that
  /// sees no key.
  bool zeroes_nan_weights = false;

  /// Both products round their operands to the `operand_type` of this and the query's depth.
  DataType precision = DataType::float32;

  /// Whether the last operand of `scores` is no input of its instructions, but holds *sinks*
  /// [batch..., queries, 1]: one more score for each softmax, whose weight goes to no value.
  bool has_sinks = false;

  /// Whether a value need not be read, finite or not, if `scores` replaces its key's score with
  /// negative infinity.
  bool may_ignore_hidden_values = false;
};

/// `softmax(scores(scale * query * transposed key)) * value`, in memory linear in the lengths, and
/// with the infinities and NaN that those steps would give one after another.
///
/// Inputs: float32 query [batch..., queries, depth], key [batch..., keys, depth] and value
/// [batch..., keys, width], then the operands of `scores`. All have any strides. They broadcast
/// along the batch axes; so does the query along `queries`, and the key along `keys`. Only the
/// host's kernel takes sinks, and a key or a value of float16.
/// Output: float32 [batch..., queries, width], with the strides that `stored_layout` chooses.
inline constexpr Primitive<AttentionParameters> attention_primitive{"attention",
                                                                    &cost_of_attention};

/// The same within each sample of ragged rows, over its live tokens alone.
///
/// Inputs: the packed query, key and value [samples, heads..., tokens, columns], whose rows are
/// evenly spaced from one sample into the next; the table of `primitives/ragged.h`; then the
/// operands of `scores`, which are not packed, and are read at the tokens' original positions.
/// Output: packed.
inline constexpr Primitive<AttentionParameters> ragged_attention_primitive{"ragged_attention",
                                                                           &cost_of_attention};

/// A stored layout for that output, in which joining the heads of each query needs no copy.
Layout with_heads_inside(const Layout& dense);

}  // namespace headrace
