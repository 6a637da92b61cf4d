#include <numeric>

#include "ops/ml/distances.h"
#include "ops/ml/pairwise_classes.h"
#include "ops/ml/predictions.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

std::vector<float> read_exactly(const Definition& definition, std::string_view name,
                                std::size_t count) {
  std::vector<float> numbers = read_list<float>(definition, name);
  if (numbers.size() != count) {
    fail<ModelError>("{} must hold {} numbers, but holds {}", name, count, numbers.size());
  }
  return numbers;
}

/// The kernel of each row with each of that many support vectors.
Term kernel_values(Expansion& node, std::int64_t count) {
  enum Kind : std::uint8_t { linear, polynomial, radial, sigmoid };

  const Definition& definition = node.definition();
  const std::size_t kind = definition.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  const auto vectors = read_list<float>(definition, "support_vectors");
  if (count < 1 || vectors.size() % count != 0) {
    fail<ModelError>("{} numbers do not make {} support vectors", vectors.size(), count);
  }

  const bool has_parameters = !read_list<float>(definition, "kernel_params").empty();
  const std::vector<float> parameters =
      has_parameters ? read_exactly(definition, "kernel_params", 3) : std::vector<float>(3);
  const double gamma = parameters[0];
  const double offset = parameters[1];
  const double degree = parameters[2];

  const Term rows = rows_of_features(node).to(DataType::float32);
  if (kind == radial) {
    const Term others(node,
                      node.constant(Tensor::from(vectors, {count, std::ssize(vectors) / count})));
    return (squared_distances(rows, others) * -gamma).then(Function::exponential);
  }

  const Term products = multiply_by_rows(rows, vectors, count);
  if (kind == linear) {
    return products;
  }
  const Term shifted = products * gamma + offset;
  return kind == sigmoid ? shifted.then(Function::tanh)
                         : shifted.apply("Pow", {shifted.like(degree)});
}

void expand_svm_regressor(Expansion& node) {
  const Definition& definition = node.definition();
  const std::int64_t count = definition.integer("n_supports", 0);
  if (read_post_transform(definition) != PostTransform::none) {
    fail<UnsupportedError>("a post_transform of an SVMRegressor is not supported");
  }

  // Without support vectors it is a linear model.
  definition.ignore({"kernel_type", "kernel_params", "support_vectors"});
  const Term terms =
      count == 0 ? rows_of_features(node).to(DataType::float32) : kernel_values(node, count);
  const Term score = multiply_by_rows(terms, read_list<float>(definition, "coefficients"), 1) +
                     read_exactly(definition, "rho", 1).front();

  node.set_output(definition.flag("one_class")
                      ? select(score.like(0) < score, score.like(1), score.like(-1))
                      : score);
}

std::int64_t count_support_vectors(const Integers& per_class, std::int64_t class_count) {
  if (per_class.empty()) {
    fail<UnsupportedError>("an SVMClassifier without support vectors is not supported");
  }
  if (std::ssize(per_class) != class_count || class_count < 2 || std::ranges::min(per_class) < 0 ||
      std::ranges::max(per_class) > std::numeric_limits<std::int32_t>::max()) {
    fail<ModelError>("vectors_per_class must hold a count for each of two or more classes");
  }
  return std::accumulate(per_class.begin(), per_class.end(), std::int64_t{0});
}

void expand_svm_classifier(Expansion& node) {
  const Definition& definition = node.definition();
  const Tensor labels =
      read_integers_or_strings(definition, "classlabels_ints", "classlabels_strings");
  const PostTransform transform = read_post_transform(definition);
  const auto per_class = read_list<std::int64_t>(definition, "vectors_per_class");

  const std::int64_t classes = labels.element_count();
  const std::int64_t vectors = count_support_vectors(per_class, classes);
  const auto of_each_pair = [&](std::string_view name) {
    return node.constant(vector_of(read_exactly(definition, name, classes * (classes - 1) / 2)));
  };

  Value* offsets = of_each_pair("rho");
  const Term kernels = kernel_values(node, vectors);
  const Term decisions =
      pairwise_sums(kernels, per_class,
                    read_exactly(definition, "coefficients", vectors * (classes - 1))) +
      offsets;
  const Term winners = most_voted_classes(decisions, classes);

  const bool has_slopes = !read_list<float>(definition, "prob_a").empty();
  if (!has_slopes && read_list<float>(definition, "prob_b").empty()) {
    set_labels_and_scores(labels, winners,
                          classes == 2
                              ? scores_of_two_classes(decisions, Complement::negative, transform)
                              : transform_scores(decisions, transform));
    return;
  }

  // Platt's scaling, kept from certainty as LIBSVM keeps it.
  constexpr double least = 1e-7;
  const Term pairwise = (decisions * of_each_pair("prob_a") + of_each_pair("prob_b"))
                            .then(Function::negate)
                            .then(Function::sigmoid)
                            .at_least(least)
                            .at_most(1 - least);
  set_labels_and_scores(labels, winners,
                        transform_scores(coupled_probabilities(pairwise, classes), transform));
}

}  // namespace

void register_support_vectors(Registrar& registrar) {
  Registrar ml = registrar.in_domain(ml_domain);
  ml.add_expansion("SVMClassifier", 1, &expand_svm_classifier);
  ml.add_expansion("SVMRegressor", 1, &expand_svm_regressor);
}

}  // namespace headrace
