#pragma once

#include "base/hash.h"
#include "graph/graph.h"
#include "lowering/emit/registries.h"

// A rewrite matches by structure and algebra alone, and checks all that it assumes. One that looks
// at a node may redefine it, and add or remove nodes before it.

namespace headrace {

/// Folding is for the values that rules and other rewrites want to see. Work on weights is constant
/// too, but lowering puts it in the load stage anyway, where a view costs no copy.
inline constexpr std::int64_t most_folded_elements = 4096;

/// Calls `rewrite(graph, node, arguments...)` on each node, but not on those that it adds.
void walk_forward(Graph& graph, const auto& rewrite, const auto&... arguments) {
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    try {
      rewrite(graph, node, arguments...);
    } catch (Error& error) {
      add_context(error, node.describe());
      throw;
    }
  }
}

// These four see each node as it is added, since each finds work for the others. They return what
// to use in place of its outputs, if anything, and leave the node to die.

/// The input of a Concat that has only one; else null. PyTorch exports a cache that begins empty
/// so, and the copy would keep it from growing in place.
Value* find_lone_piece(const Node& node);

/// A constant or a `Dimensions` node, for a node whose elements follow from sizes; else null.
Value* simplify_shape_arithmetic(Graph& graph, Node& node);

std::optional<std::vector<Value*>> fold_constants(Graph& graph, const Node& node,
                                                  const Target& target);

class DuplicateMerger {
 public:
  /// The outputs of the first node with the same operator and inputs, which may be this one.
  const std::vector<Value*>& merge(Node& node);

 private:
  FlatMap<std::uint64_t, Node*> first_by_hash_;
};

void remove_dead_nodes(Graph& graph);

/// Turns a square or a cube into products.
void multiply_out_powers(Graph& graph, Node& node, const Target& target);

/// Computes a pointwise function before an Expand instead of after it, so a mask that was expanded
/// to a full matrix stays a view of one row.
void sink_expand(Graph& graph, Node& node);

/// In a graph with attention, makes each Reshape of tokens take its input's own sizes for those
/// that are broadcast with them. A call in which they differ is refused: it would move elements
/// from one sample to another.
void match_broadcast_sizes(Graph& graph, const Target& target);

/// Drops the Reshapes around a transposition of matrices that only merge the stack's axes and split
/// them again. PyTorch exports keys so, and the first would copy them.
void transpose_without_reshaping(Graph& graph, Node& node, const Target& target);

/// Decides which kernels take integers, and turns the other Quantize and Dequantize nodes into
/// pointwise functions.
void rewrite_quantization(Graph& graph, const Target& target);

/// Leaves the zeros of a Pad to the convolution that reads it, as Keras exports its strided ones.
void absorb_padding(Graph& graph, Node& node);

/// Makes one convolution of those with few filters that read one value, as a detector's heads do.
void merge_narrow_convolutions(Graph& graph, const Target& target);

/// Joins functions into programs. Those on either side of quantized values get a turn of their own,
/// once it is known what each side has become.
void fuse_pointwise(Graph& graph, Node& node, bool crosses_bytes);

void fuse_gelu(Graph& graph, Node& node);
void fuse_log_softmax(Graph& graph, Node& node, const Target& target);
void fuse_normalization(Graph& graph, Node& node);
void fuse_attention(Graph& graph, Node& node, const Target& target);
void fuse_epilogue(Graph& graph, Node& node);
void fuse_separable_convolutions(Graph& graph, const Target& target);

/// Puts independent branches on logical streams, unless some node names its own.
void assign_streams(Graph& graph, const Target& target);

/// Marks the runs of nodes that can be computed a slice at a time. It comes last.
void find_slice_regions(Graph& graph);

}  // namespace headrace
