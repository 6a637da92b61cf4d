#pragma once

#include <bit>
#include <optional>

#include "lowering/emit/conversion.h"
#include "primitives/attention.h"

namespace headrace {

/// `MatMul(Softmax(scores(scale * MatMul(query, transposed_key))), value)` as one kernel.
///
/// Inputs: the query, the transposed key and the value, each of rank 2 or more, then the operands
/// of the score program. Everything broadcasts as it would between those separate operators.
class FusedAttention final : public Operation {
 public:
  static constexpr std::string_view type_name = "Attention";

  /// Says that two more inputs come last: sources [..., group, rows, columns] of which the
  /// transposed key and the value are reshapes, perhaps with their matrices transposed. The
  /// elements are then read from these, so nothing is copied to merge the group with the heads.
  struct Groups {
    bool transposes_key = false;
    bool transposes_value = false;

    auto operator<=>(const Groups&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  explicit FusedAttention(const AttentionParameters& parameters,
                          std::optional<Groups> groups = std::nullopt)
      : parameters_(parameters), groups_(groups) {}

  auto identity() const {
    return std::tuple(std::bit_cast<std::uint32_t>(parameters_.scale), parameters_.scores,
                      parameters_.zeroes_nan_weights, parameters_.has_sinks,
                      parameters_.may_ignore_hidden_values, groups_);
  }

  const AttentionParameters& parameters() const { return parameters_; }

  /// The node's inputs that the score program reads.
  std::span<Value* const> score_operands(const Node& node) const;

  /// The axis of that input which runs over the keys, if it holds keys or values.
  std::optional<std::size_t> key_axis(const Node& node, std::size_t input) const;

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

 private:
  TensorHandle attend(std::vector<TensorHandle> operands, Handle<Layout> shape,
                      Emitter& emit) const;
  TensorHandle attend_by_groups(std::vector<TensorHandle> operands, const Conversion& node,
                                Emitter& emit) const;

  AttentionParameters parameters_;
  std::optional<Groups> groups_;
};

/// Passes attention's values on, and says that its operator is not defined by the product with all
/// of them: those that its mask hides are never read, as those before a sliding window.
class ReadOnlyIfVisible final : public Operation {
 public:
  static constexpr std::string_view type_name = "ReadOnlyIfVisible";

  void infer(Inference& rule) const override {
    rule.set_facts({.dtype = rule.dtype(0), .shape = rule.input(0).shape});
    rule.mark_view();
    rule.prove();
    if (rule.has_ranks()) {
      rule.link_broadcast_axes(0);
    }
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.set_output(node.input(0));
  }
};

}  // namespace headrace
