#pragma once

#include <map>

#include "graph/graph.h"
#include "headrace/selection.h"
#include "headrace/summary.h"
#include "lowering/emit/registries.h"

// The rewrites that compute only what is read, in the order that they run.

namespace headrace {

/// What the user has asked of a model's outputs.
struct OutputRequests {
  /// The outputs that a caller can get come first. The rest are assigned to variables.
  std::size_t count = 0;

  bool skips_padding = false;
  std::map<std::size_t, Selection> selections;
};

inline bool is_ellipsis(const indexing::Item& item) {
  return std::holds_alternative<indexing::Ellipsis>(item);
}

/// Whether it takes all of an axis of any size, in order.
inline bool takes_all(const indexing::Slice& slice) {
  return slice.start.value_or(0) == 0 && !slice.stop && slice.step == 1;
}

/// Makes each output that has tokens zero at those that attention's masks hide from every query.
/// Throws `UnsupportedError` if there are no such masks.
void zero_padding(Graph& graph, const Target& target, std::size_t output_count);

/// Cuts the outputs, and returns the origins of the nodes that do so.
FlatSet<const Origin*> select_from_outputs(Graph& graph, const Target& target,
                                           const std::map<std::size_t, Selection>& selections);

/// Where a Gather or a Slice takes few positions, computes only those. For the nodes of
/// `selections` they need not be few.
void skip_unread_rows(Graph& graph, const Target& target, const FlatSet<const Origin*>& selections,
                      Summary& summary);

/// A pointwise node that ignores an input wherever a mask is false or zero.
struct Masking {
  std::size_t input = 0;

  /// It has one element for each token.
  Value* mask = nullptr;

  /// Whether it is where the mask is true instead.
  bool is_inverted = false;
};

using Maskings = FlatMap<const Node*, Masking>;

/// Finds those that mask tokens, and splits their programs so that what is masked is an input. They
/// must not be fused again.
Maskings isolate_maskings(Graph& graph);

/// Runs the layers around attention on only the live tokens, as ragged rows. With `must_skip`, it
/// throws `UnsupportedError` if a layer that has padding cannot.
void pack_live_tokens(Graph& graph, const Target& target, const Maskings& maskings, bool must_skip,
                      Summary& summary);

/// Adds a sentence to a summary's list, once.
inline void mention(std::vector<std::string>& sentences, std::string sentence) {
  if (!std::ranges::contains(sentences, sentence)) {
    sentences.push_back(std::move(sentence));
  }
}

}  // namespace headrace
