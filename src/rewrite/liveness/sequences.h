#pragma once

#include "ops/neural/live_tokens.h"
#include "rewrite/liveness/demands.h"

// A value has *rows* if its first axis runs over samples and another over tokens, or the first over
// both. The `AxisPart` of the tokens says which.

namespace headrace {

bool is_dynamic_quantization(const Node& node);

/// How a node reads its inputs if it computes each row of its result by itself. A broadcast input's
/// part is the result's. Attention counts as such a node of its queries, and dynamic quantization
/// as one of its input.
std::optional<Reads> read_by_rows(const Node& node, const AxisPart& tokens);

/// The numbers of samples and of tokens.
Dims sizes_of_rows(const Value* value, const AxisPart& tokens);

/// What an attention does to its scores, where that is known before any attention has run.
struct Mask {
  LiveTokensParameters::Mask parameters;
  std::vector<Value*> operands;

  friend bool operator==(const Mask&, const Mask&) = default;
};

/// Finds the values that have rows, by spreading from each masked attention's queries. Those that
/// are connected row by row are one *sequence*, whose number is the `set` of a demand.
class Sequences {
 public:
  explicit Sequences(const Graph& graph);

  std::size_t count() const { return count_; }

  /// In the graph's order.
  const std::vector<const Node*>& attentions() const { return attentions_; }

  std::optional<Demand> rows_of(const Value* value) const;

  /// Whether it does not follow from an attention's result, so that it can say which tokens
  /// attention must compute.
  bool is_early(const Value* value) const { return !late_.contains(value); }

  /// Whether its sizes can be computed, and from early values.
  bool has_early_sizes(const Value* value) const;

  /// Whether it follows from the elements of an input, and not just from sizes and constants.
  bool is_data(const Value* value) const { return data_.contains(value); }

  /// Null unless the attention has one that can hide keys.
  const Mask* mask_of(const Node& attention) const;

  /// Whether it has one, which a call's inputs decide.
  bool has_padding(const Node& attention) const;

  /// Whether a product has a Softmax's result as weights, and is no `FusedAttention`.
  bool has_unfused_attention() const { return unfused_ != nullptr; }

  /// Why no attention to its own sequence has padding, for a graph in which none has.
  std::string explain_lack_of_padding() const;

  /// The sequence of an attention's keys and values.
  std::optional<std::size_t> sequence_of_keys(const Node& attention) const;

  /// Whether that is the sequence of its queries too.
  bool attends_to_itself(const Node& attention) const;

 private:
  void trace_data(const Graph& graph);
  void spread_from(const Value* queries);

  std::vector<const Node*> attentions_;
  const Node* unfused_ = nullptr;
  std::map<const Node*, Mask> masks_;
  FlatSet<const Value*> late_;
  FlatSet<const Value*> data_;
  FlatMap<const Value*, Demand> rows_;
  std::size_t count_ = 0;
};

}  // namespace headrace
