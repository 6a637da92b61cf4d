#include "onnx/channel_blocks.h"

#include <algorithm>
#include <array>

#include "base/elements.h"
#include "base/errors.h"
#include "base/hash.h"
#include "graph/import.h"
#include "graph/source_order.h"
#include "onnx/block_evidence.h"

namespace headrace::onnx {
namespace {

constexpr std::string_view blocked_domain = "com.microsoft.nchwc";

/// What the optimizer lets read a blocked picture, since the order of the elements is all one to
/// it.
constexpr auto elementwise_types = std::to_array<std::string_view>(
    {"Add", "Clip", "Gelu", "HardSigmoid", "HardSwish", "Identity", "LeakyRelu", "Mul", "Relu",
     "Sigmoid", "Sum", "Tanh", "com.microsoft.Gelu", "com.microsoft.QuickGelu"});

std::int64_t integer_of(const NodeSource& node, std::string_view name, std::int64_t fallback) {
  return Definition{.attributes = node.attributes}.integer(name, fallback);
}

/// Follows the blocked pictures through one graph, whose nodes are sorted.
class BlockedGraph {
 public:
  BlockedGraph(GraphSource& graph, const BlockedGraph* outer, BlockEvidence& evidence,
               std::vector<NodeSource*>& blocked_nodes)
      : graph_(graph), outer_(outer), evidence_(evidence), blocked_nodes_(blocked_nodes) {
    for (const auto& [name, tensor] : graph.constants) {
      constants_[name] = &tensor;
    }
  }

  /// Throws `UnsupportedError` for what the optimizer does not write.
  void follow() {
    for (NodeSource& node : graph_.nodes) {
      if (node.domain == blocked_domain) {
        follow_blocked(node);
      } else if (std::ranges::any_of(node.inputs, [&](auto& name) { return find(name); })) {
        follow_standard(node);
      }

      for (GraphSource& subgraph : node.subgraphs) {
        BlockedGraph(subgraph, this, evidence_, blocked_nodes_).follow();
      }
    }

    for (const ValueInfo& output : graph_.outputs) {
      if (find(output.name) != nullptr) {
        fail<UnsupportedError>("blocks of channels in the output '{}'", output.name);
      }
    }
  }

 private:
  struct Picture {
    /// With the padding. 0 if only the import will know.
    std::int64_t channels = 0;

    /// Whether the file has reshaped it to its true five axes, for a sum that may broadcast.
    bool is_split = false;
  };

  const Picture* find(std::string_view name) const {
    if (const auto found = pictures_.find(name); found != pictures_.end()) {
      return &found->second;
    }
    return outer_ == nullptr ? nullptr : outer_->find(name);
  }

  const Tensor* find_constant(std::string_view name) const {
    if (const auto found = constants_.find(name); found != constants_.end()) {
      return found->second;
    }
    return outer_ == nullptr ? nullptr : outer_->find_constant(name);
  }

  static std::string_view input_of(const NodeSource& node, std::size_t index) {
    return index < node.inputs.size() ? node.inputs[index] : std::string_view();
  }

  static void require(bool condition, const NodeSource& node) {
    if (!condition) {
      fail<UnsupportedError>(
          "blocks of channels as ONNX Runtime's optimizer does not use them, in node '{}' ({})",
          name_of(node), qualified_type(node));
    }
  }

  Picture whole_input(const NodeSource& node, std::size_t index) const {
    const Picture* picture = find(input_of(node, index));
    require(picture != nullptr && !picture->is_split, node);
    return *picture;
  }

  void define(const NodeSource& node, const Picture& picture) {
    require(node.outputs.size() == 1 && !node.outputs.front().empty(), node);
    pictures_[node.outputs.front()] = picture;
  }

  void follow_blocked(NodeSource& node) {
    blocked_nodes_.push_back(&node);

    if (node.type == "ReorderInput") {
      require(find(input_of(node, 0)) == nullptr, node);
      define(node, {});
    } else if (node.type == "Conv") {
      follow_convolution(node);
    } else if (node.type != "ReorderOutput") {
      define(node, whole_input(node, 0));
    } else if (whole_input(node, 0).channels - 8 >= integer_of(node, "channels", 0)) {
      evidence_.prove(16);
    }
  }

  void follow_convolution(const NodeSource& node) {
    const Tensor* weights = find_constant(input_of(node, 1));
    require(weights != nullptr && weights->dtype() == DataType::float32 &&
                weights->shape().size() == 4 && weights->shape()[0] % 8 == 0,
            node);
    evidence_.add_filters(*weights);

    const std::int64_t filters = weights->shape()[0];
    const std::int64_t channels = weights->shape()[1];
    const std::int64_t groups = integer_of(node, "group", 1);

    if (find(input_of(node, 0)) == nullptr) {
      // Less than a block of channels is read as it is.
      require(groups == 1 && channels < 16, node);
      if (channels >= 8) {
        evidence_.prove(16);
      }
    } else {
      whole_input(node, 0);
      if (channels != 1 || groups != filters) {
        require(groups > 0 && channels % 8 == 0 && filters / groups % 8 == 0, node);
        if (channels % 16 != 0 || filters / groups % 16 != 0) {
          evidence_.prove(8);
        }
      }
    }

    if (!input_of(node, 3).empty()) {
      whole_input(node, 3);
    }
    define(node, {filters});
  }

  void follow_standard(NodeSource& node) {
    const std::string type = qualified_type(node);
    if (type == "Reshape") {
      follow_reshape(node);
    } else if (type == "Concat") {
      require(integer_of(node, "axis", 0) == 1, node);
      for (std::size_t index = 0; index < node.inputs.size(); ++index) {
        whole_input(node, index);
      }
      define(node, {});
    } else {
      require(std::ranges::contains(elementwise_types, type), node);
      follow_elementwise(node);
    }
  }

  void follow_elementwise(const NodeSource& node) {
    std::optional<Picture> result;
    for (const std::string& name : node.inputs) {
      if (const Picture* picture = find(name)) {
        require(!result || result->is_split == picture->is_split, node);
        result = *picture;
      } else if (!name.empty()) {
        const Tensor* constant = find_constant(name);
        require(constant != nullptr && constant->element_count() == 1, node);
      }
    }
    define(node, result.value_or(Picture()));
  }

  /// Plain pictures broadcast as they are, so the Reshapes around such a sum go.
  void follow_reshape(NodeSource& node) {
    const Picture* input = find(input_of(node, 0));
    const Tensor* shape = find_constant(input_of(node, 1));
    require(input != nullptr && shape != nullptr && shape->dtype() == DataType::int64 &&
                shape->element_count() == (input->is_split ? 4 : 5) &&
                integer_of(node, "allowzero", 0) == 0,
            node);

    const std::vector<std::int64_t> sizes = read_integers(*shape);
    require(sizes[0] == 0 && sizes[2] == 0 && sizes[3] == 0, node);
    if (!input->is_split) {
      evidence_.prove(sizes[4]);
    }

    define(node, {input->channels, !input->is_split});
    node.type = "Identity";
    node.inputs.resize(1);
    node.attributes.erase("allowzero");
  }

  GraphSource& graph_;
  const BlockedGraph* outer_;
  BlockEvidence& evidence_;
  std::vector<NodeSource*>& blocked_nodes_;
  FlatMap<std::string_view, const Tensor*> constants_;
  FlatMap<std::string_view, Picture> pictures_;
};

}  // namespace

void resolve_channel_blocks(ModelSource& model) {
  bool has_blocks = false;
  for_each_node(model.graph, [&](const NodeSource& node) {
    has_blocks = has_blocks || node.domain == blocked_domain;
  });
  if (!has_blocks) {
    return;
  }

  sort_nodes(model.graph);
  BlockEvidence evidence;
  std::vector<NodeSource*> nodes;
  try {
    BlockedGraph(model.graph, nullptr, evidence, nodes).follow();
  } catch (const UnsupportedError& error) {
    model.unsupported.emplace_back(error.what());
    return;
  }

  const std::optional<std::int64_t> block_size = evidence.block_size();
  if (!block_size) {
    model.unsupported.emplace_back(
        "weights in blocks of channels whose size, 8 or 16 on the machine that optimized the file, "
        "cannot be told from it (load the original, or save it at ORT_ENABLE_EXTENDED)");
    return;
  }
  for (NodeSource* node : nodes) {
    node->attributes["headrace.block_size"] = *block_size;
  }
}

}  // namespace headrace::onnx
