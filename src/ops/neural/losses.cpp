#include "ops/registrar.h"
#include "ops/shape/axes.h"

namespace headrace {
namespace {

Term total(const Term& terms) {
  return terms.apply("ReduceSum", {}, {{"keepdims", 0}});
}

Value* negative_log_likelihood(Expansion& node, Value* log_probabilities) {
  const Term labels = Term(node, node.input(1)).to(DataType::int64);
  const std::optional<std::int64_t> ignored = node.definition().find<std::int64_t>("ignore_index");
  const Term is_ignored =
      ignored ? labels.then(Function::equal, *ignored) : labels.then(Function::less, labels);

  // An ignored label need not be a class, so class 0 is read in its place.
  const Term classes = select(is_ignored, labels.like(0), labels);
  Value* picked =
      node.apply("GatherElements", {log_probabilities, insert_axes(classes, {1})}, {{"axis", 1}});
  const Term likelihood(node, node.apply("Squeeze", {picked, node.integers({1})}));

  Value* class_weights = node.optional_input(2);
  Value* weights = class_weights == nullptr ? likelihood.like(1)
                                            : node.apply("Gather", {class_weights, classes});
  const auto counted = [&](Value* value) { return select(is_ignored, likelihood.like(0), value); };
  const Term loss = counted(likelihood.then(Function::negate) * weights);

  switch (node.definition().choice("reduction", {"mean", "sum", "none"})) {
    case 0:
      return total(loss) / total(counted(weights));
    case 1:
      return total(loss);
    default:
      return loss;
  }
}

}  // namespace

void register_losses(Registrar& registrar) {
  registrar.add_expansion("NegativeLogLikelihoodLoss", 12, [](Expansion& node) {
    node.set_output(negative_log_likelihood(node, node.input(0)));
  });

  registrar.add_expansion("SoftmaxCrossEntropyLoss", 12, [](Expansion& node) {
    Value* log_probabilities = node.apply("LogSoftmax", {node.input(0)}, {{"axis", 1}});
    node.set_outputs({negative_log_likelihood(node, log_probabilities), log_probabilities});
  });
}

}  // namespace headrace
