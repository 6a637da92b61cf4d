#include "rewrite/optimize.h"

#include "rewrite/matching/rewrites.h"

namespace headrace {
namespace {

/// Meets the last node of a pattern first, and so the longest match.
template <class Rewrite>
void walk_backward(Graph& graph, const Rewrite& rewrite) {
  for (auto node = graph.nodes().end(); node != graph.nodes().begin();) {
    rewrite(graph, *--node);
  }
}

class Optimizer final : public Rewriter {
 public:
  Optimizer(Graph& graph, const Target& target, OutputRequests requests, Summary& summary)
      : graph_(graph), target_(target), requests_(std::move(requests)), summary_(summary) {
    graph.track_contents();
  }

  std::vector<Value*> simplify(Node& node) override {
    if (Value* piece = find_lone_piece(node)) {
      return {piece};
    }
    if (Value* sizes = simplify_shape_arithmetic(graph_, node)) {
      return sizes->is_constant() ? std::vector{sizes} : duplicates_.merge(*sizes->producer);
    }
    if (std::optional<std::vector<Value*>> constants = fold_constants(graph_, node, target_)) {
      return std::move(*constants);
    }
    return duplicates_.merge(node);
  }

  void finish() override {
    remove_dead_nodes(graph_);

    rewrite_quantization(graph_, target_);
    walk_forward(graph_, multiply_out_powers, target_);
    walk_forward(graph_, sink_expand);

    // These match single functions, so they come before functions are joined into programs.
    walk_backward(graph_, fuse_gelu);
    walk_forward(graph_, fuse_normalization);
    walk_forward(graph_, fuse_log_softmax, target_);

    walk_forward(graph_, absorb_padding);
    merge_narrow_convolutions(graph_, target_);
    walk_forward(graph_, fuse_pointwise, /*crosses_bytes=*/false);
    walk_forward(graph_, fuse_pointwise, /*crosses_bytes=*/true);
    walk_forward(graph_, fuse_attention, target_);

    match_broadcast_sizes(graph_, target_);
    walk_forward(graph_, transpose_without_reshaping, target_);
    if (requests_.skips_padding) {
      zero_padding(graph_, target_, requests_.count);
      remove_dead_nodes(graph_);
    }
    skip_unread_rows(graph_, target_, select_from_outputs(graph_, target_, requests_.selections),
                     summary_);

    // A masking must stay apart from what it masks, and ragged nodes take no epilogue.
    const Maskings maskings = isolate_maskings(graph_);
    walk_forward(graph_, [&](Graph& graph, Node& node) {
      if (!maskings.contains(&node)) {
        fuse_epilogue(graph, node);
      }
    });
    fuse_separable_convolutions(graph_, target_);
    pack_live_tokens(graph_, target_, maskings, requests_.skips_padding, summary_);

    assign_streams(graph_, target_);
    if (target_.slicing != nullptr) {
      find_slice_regions(graph_);
    }
  }

 private:
  Graph& graph_;
  const Target& target_;
  OutputRequests requests_;
  Summary& summary_;
  DuplicateMerger duplicates_;
};

}  // namespace

std::unique_ptr<Rewriter> make_optimizer(Graph& graph, const Target& target,
                                         OutputRequests requests, Summary& summary) {
  return std::make_unique<Optimizer>(graph, target, std::move(requests), summary);
}

}  // namespace headrace
