#pragma once

#include "lowering/registries.h"
#include "primitives/attention.h"

namespace headrace {

/// `MatMul(Softmax(scores(scale * MatMul(query, transposed_key))), value)` as one kernel.
///
/// Inputs: the query, the key and the value, each of rank 2 or more, then the operands of the score
/// program. Everything broadcasts as it would between those separate operators.
class FusedAttention final : public Operation {
 public:
  static constexpr std::string_view type_name = "Attention";

  /// How the key and the value are given.
  enum class Form : std::uint8_t {
    /// As the products take them, so the key is transposed.
    plain,

    /// Both are [batch..., heads, group, keys, size], with the same heads and group, and stand for
    /// `with_groups_merged` of that. A group's members may lie in one place, which no merged view
    /// allows.
    grouped,
  };

  FusedAttention(const AttentionParameters& parameters, Form form)
      : parameters_(parameters), form_(form) {}

  std::string describe() const;
  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const;

 private:
  void convert_grouped(Conversion& node, Emitter& emit) const;

  AttentionParameters parameters_;
  Form form_;
};

/// From [batch..., heads, group, rows, columns] to [batch..., heads * group, rows, columns].
Dims with_groups_merged(const Dims& shape);

}  // namespace headrace
