#include "base/elements.h"
#include "ops/ml/forest_layout.h"
#include "ops/ml/predictions.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

template <class Number>
class WalkForest final : public Operation {
 public:
  WalkForest(const Trees& trees, Aggregate aggregate)
      : forest_(std::make_shared<const Forest<Number>>(lay_out_forest<Number>(trees, aggregate))),
        target_count_(trees.target_count) {
    for (const auto& column : forest_->columns) {
      last_feature_ = std::max(last_feature_, column.feature);
    }
  }

  void infer(Inference& rule) const override {
    rule.set_type(data_type_of<Number>);
    if (!rule.has_ranks()) {
      rule.set_shape({Dim::unknown(), target_count_});
      return;
    }

    const Dims& shape = rule.shape(0);
    require_rank(shape, 2, "the input");
    if (shape[1].is_number() && shape[1].value() <= last_feature_) {
      fail<InputError>("its trees read feature {}, but the input has only {}", last_feature_,
                       shape[1].value());
    }

    rule.set_shape({shape[0], target_count_});
    rule.link_axis(0, 0, 0);
  }

  void convert(Conversion& node, Emitter& emit) const override {
    node.set_output(emit.launch(forest_primitive<Number>, forest_, {emit.dense(node.input(0))},
                                node.output_shape()));
  }

 private:
  SharedForest<Number> forest_;
  std::int64_t target_count_;
  std::int64_t last_feature_ = -1;
};

/// In float64 for such an input, and else in float32.
Term join_votes(Expansion& node, const Trees& trees, Aggregate aggregate) {
  const Term rows = rows_of_features(node);
  if (rows.dtype() == DataType::float64) {
    const auto walk = std::make_shared<WalkForest<double>>(trees, aggregate);
    return {node, node.add_unique(walk, {rows}, 1).front()};
  }

  const auto walk = std::make_shared<WalkForest<float>>(trees, aggregate);
  return {node, node.add_unique(walk, {rows.to(DataType::float32)}, 1).front()};
}

/// In the order of TreeEnsemble's numbers for them.
enum class AggregateFunction : std::uint8_t { average, sum, minimum, maximum };

Term aggregate_votes(Expansion& node, const Trees& trees, AggregateFunction function) {
  switch (function) {
    case AggregateFunction::average:
      return join_votes(node, trees, Aggregate::sum) / trees.roots.size();
    case AggregateFunction::sum:
      return join_votes(node, trees, Aggregate::sum);
    case AggregateFunction::minimum:
      return join_votes(node, trees, Aggregate::minimum);
    default:
      return join_votes(node, trees, Aggregate::maximum);
  }
}

Term plus_base_values(const Term& scores, const std::vector<double>& values, std::int64_t count) {
  if (values.empty()) {
    return scores;
  }
  if (std::ssize(values) != count) {
    fail<ModelError>("it has {} base values for {} scores", values.size(), count);
  }
  return scores + scores.node().constant(tensor_of_numbers(scores.dtype(), {count}, values));
}

template <class Predicate>
bool all_votes(const Trees& trees, const Predicate& predicate) {
  return std::ranges::all_of(trees.nodes, [&](const Trees::Node& node) {
    return std::ranges::all_of(node.votes, predicate);
  });
}

void expand_tree_classifier(Expansion& node) {
  const Definition& definition = node.definition();
  const Tensor labels =
      read_integers_or_strings(definition, "classlabels_int64s", "classlabels_strings");
  const PostTransform transform = read_post_transform(definition);
  const std::vector<double> base_values = read_floats_or_tensor(definition, "base_values");
  Trees trees = read_trees_by_ids(definition, "class", labels.element_count());

  // For two classes, converters write the second one's score alone, and as the first one's.
  const bool has_one_score = trees.target_count == 2 && base_values.size() < 2 &&
                             all_votes(trees, [](Trees::Vote vote) { return vote.target == 0; });
  trees.target_count = has_one_score ? 1 : trees.target_count;

  const Term scores =
      plus_base_values(join_votes(node, trees, Aggregate::sum), base_values, trees.target_count);
  if (!has_one_score) {
    set_labels_and_scores(labels, best_classes(scores),
                          transform_scores(scores.to(DataType::float32), transform));
    return;
  }

  // That score is a probability, unless a weight is negative.
  const bool is_probability = all_votes(trees, [](Trees::Vote vote) { return vote.weight >= 0; });
  const Complement complement = is_probability ? Complement::rest_of_one : Complement::negative;
  set_labels_and_scores(labels, classes_above(scores, is_probability ? 0.5 : 0),
                        scores_of_two_classes(scores, complement, transform));
}

void expand_tree_regressor(Expansion& node) {
  constexpr std::array functions = {AggregateFunction::sum, AggregateFunction::average,
                                    AggregateFunction::minimum, AggregateFunction::maximum};

  const Definition& definition = node.definition();
  const AggregateFunction function =
      functions.at(definition.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
  const std::int64_t count = definition.integer("n_targets", 1);

  const Term votes =
      aggregate_votes(node, read_trees_by_ids(definition, "target", count), function);
  const Term targets =
      plus_base_values(votes, read_floats_or_tensor(definition, "base_values"), count);
  node.set_output(
      transform_targets(targets.to(DataType::float32), count, read_post_transform(definition)));
}

template <class Enum>
Enum read_numbered(const Definition& definition, std::string_view name, Enum fallback, Enum last) {
  const std::int64_t number = definition.integer(name, static_cast<std::int64_t>(fallback));
  if (number < 0 || number > static_cast<std::int64_t>(last)) {
    fail<ModelError>("{} cannot be {}", name, number);
  }
  return static_cast<Enum>(number);
}

void expand_tree_ensemble(Expansion& node) {
  const Definition& definition = node.definition();
  const auto function = read_numbered(definition, "aggregate_function", AggregateFunction::sum,
                                      AggregateFunction::maximum);
  const auto transform =
      read_numbered(definition, "post_transform", PostTransform::none, PostTransform::probit);

  const Trees trees = read_trees_by_positions(definition);
  node.set_output(
      transform_targets(aggregate_votes(node, trees, function), trees.target_count, transform));
}

}  // namespace

void register_tree_ensembles(Registrar& registrar) {
  Registrar ml = registrar.in_domain(ml_domain).discontinuous();
  ml.add_expansion("TreeEnsemble", 5, &expand_tree_ensemble);
  ml.add_expansion("TreeEnsembleClassifier", 1, &expand_tree_classifier);
  ml.add_expansion("TreeEnsembleRegressor", 1, &expand_tree_regressor);
}

}  // namespace headrace
