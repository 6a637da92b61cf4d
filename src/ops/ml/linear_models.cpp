#include "ops/ml/predictions.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

Term linear_scores(Expansion& node, const std::vector<float>& intercepts, std::size_t count) {
  const Term scores =
      multiply_by_rows(rows_of_features(node).to(DataType::float32),
                       node.definition().required<std::vector<float>>("coefficients"), count);
  if (intercepts.empty()) {
    return scores;
  }

  if (intercepts.size() != count) {
    fail<ModelError>("it has {} intercepts for {} targets", intercepts.size(), count);
  }
  return scores + node.constant(vector_of(intercepts));
}

void expand_linear_regressor(Expansion& node) {
  const Definition& definition = node.definition();
  const std::int64_t count = definition.integer("targets", 1);
  if (count < 1) {
    fail<ModelError>("it cannot have {} targets", count);
  }

  const Term targets = linear_scores(node, read_list<float>(definition, "intercepts"), count);
  node.set_output(transform_targets(targets, count, read_post_transform(definition)));
}

void expand_linear_classifier(Expansion& node) {
  const Definition& definition = node.definition();
  const Tensor labels =
      read_integers_or_strings(definition, "classlabels_ints", "classlabels_strings");
  const auto intercepts = read_list<float>(definition, "intercepts");
  const PostTransform transform = read_post_transform(definition);

  // It tells how the model was trained.
  definition.ignore({"multi_class"});

  if (intercepts.size() == 1 && labels.element_count() == 2) {
    const Term score = linear_scores(node, intercepts, 1);
    set_labels_and_scores(labels, classes_above(score, 0),
                          scores_of_two_classes(score, Complement::rest_of_one, transform));
  } else {
    const Term scores = linear_scores(node, intercepts, labels.element_count());
    set_labels_and_scores(labels, best_classes(scores), transform_scores(scores, transform));
  }
}

}  // namespace

void register_linear_models(Registrar& registrar) {
  Registrar ml = registrar.in_domain(ml_domain);
  ml.add_expansion("LinearClassifier", 1, &expand_linear_classifier);
  ml.add_expansion("LinearRegressor", 1, &expand_linear_regressor);
}

}  // namespace headrace
