#pragma once

#include "lowering/registries.h"
#include "primitives/attention.h"

namespace headrace {

/// `MatMul(Softmax(scores(scale * MatMul(query, transposed_key))), value)` as one kernel.
///
/// Inputs: the query, the transposed key and the value, each of rank 2 or more, then the operands
/// of the score program. Everything broadcasts as it would between those separate operators.
class FusedAttention final : public Operation {
 public:
  static constexpr std::string_view type_name = "Attention";

  explicit FusedAttention(const AttentionParameters& parameters) : parameters_(parameters) {}

  std::string describe() const;
  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const;

 private:
  AttentionParameters parameters_;
};

}  // namespace headrace
