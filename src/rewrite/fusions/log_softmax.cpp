#include "graph/expansion.h"
#include "ops/math/reduce.h"
#include "ops/neural/softmax.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/rewrites.h"

// Finds `y - log(sum(exp(y)))`, where y is `x - max(x)`. The kernel takes fewer passes, and keeps
// the small terms that this sum rounds away beside its 1.

namespace headrace {
namespace {

struct AxisReduction {
  Value* input = nullptr;
  std::int64_t axis = 0;
};

/// For a reduction that makes one axis 1, however the node came by that axis.
std::optional<AxisReduction> along_one_axis(const Value* value, Reduction reduction) {
  const Node* node = value->producer;
  const auto* reduce = node == nullptr ? nullptr : node->as<Reduce>();
  if (reduce == nullptr || reduce->reduction() != reduction) {
    return std::nullopt;
  }

  const std::optional<Dims>& before = node->inputs[0]->facts.shape;
  const std::optional<Dims>& after = value->facts.shape;
  if (!before || !after || before->size() != after->size()) {
    return std::nullopt;
  }

  const auto [kept, reduced] = std::ranges::mismatch(*after, *before);
  if (kept == after->end() || *kept != 1 || !std::equal(kept + 1, after->end(), reduced + 1)) {
    return std::nullopt;
  }
  return AxisReduction{node->inputs[0], kept - after->begin()};
}

}  // namespace

void fuse_log_softmax(Graph& graph, Node& node) {
  if (function_of(&node) != Function::subtract) {
    return;
  }

  const Node* shift = produced_by(node.inputs[0], Function::subtract);
  const Node* logarithm = produced_by(node.inputs[1], Function::logarithm);
  if (shift == nullptr || logarithm == nullptr) {
    return;
  }

  const auto peak = along_one_axis(shift->inputs[1], Reduction::maximum);
  const auto sum = along_one_axis(logarithm->inputs[0], Reduction::sum);
  const Node* powers = sum ? produced_by(sum->input, Function::exponential) : nullptr;
  if (!peak || powers == nullptr || peak->axis != sum->axis || peak->input != shift->inputs[0] ||
      powers->inputs[0] != node.inputs[0]) {
    return;
  }

  const Attributes attributes = {{"axis", peak->axis}};
  const Definition definition{
      .type = "LogSoftmax", .opset = newest_opset, .attributes = attributes};
  const Operator* op = graph.intern(definition, std::make_shared<const Softmax>(definition));
  graph.redefine(node, op, {peak->input});
}

}  // namespace headrace
