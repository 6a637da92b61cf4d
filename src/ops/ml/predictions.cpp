#include "ops/ml/predictions.h"

#include <numbers>

#include "base/elements.h"
#include "base/errors.h"
#include "primitives/scalar/narrow_float.h"

namespace headrace {
namespace {

/// The normal distribution's quantile, by Winitzki's approximation of the inverse error function.
/// It is off by up to 0.2%, but it is what ONNX's reference evaluator and ONNX Runtime give.
Term probit(const Term& probability) {
  constexpr double a = 0.147;

  const Term x = probability * 2 - 1;
  const Term logarithm = ((x.like(1) - x) * (x + 1)).then(Function::logarithm);
  const Term middle = logarithm * 0.5 + 2 / (std::numbers::pi * a);
  const Term root = (middle * middle - logarithm * (1 / a)).then(Function::square_root) - middle;
  return root.then(Function::square_root) * x.then(Function::sign) * std::numbers::sqrt2;
}

/// A softmax that leaves out the scores that are zero.
Term softmax_zero(const Term& scores) {
  constexpr double largest_zero = 1e-7;

  Value* last_axis = scores.node().integers({-1});
  const Term powers = (scores - scores.apply("ReduceMax", {last_axis})).then(Function::exponential);
  const Term kept = select(scores.then(Function::absolute) <= largest_zero, scores.like(0), powers);
  return kept / kept.apply("ReduceSum", {last_axis});
}

}  // namespace

PostTransform read_post_transform(const Definition& definition) {
  return static_cast<PostTransform>(definition.choice(
      "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Tensor read_integers_or_strings(const Definition& definition, std::string_view integers,
                                std::string_view strings) {
  const auto numbers = read_list<std::int64_t>(definition, integers);
  const auto texts = read_list<std::string>(definition, strings);
  if (numbers.empty() == texts.empty()) {
    fail<ModelError>("it needs either {} or {}", integers, strings);
  }
  return texts.empty() ? vector_of(numbers) : vector_of(texts);
}

std::vector<double> read_wide_numbers(const Tensor& tensor) {
  if (tensor.dtype() != DataType::float16) {
    return read_numbers(tensor);
  }

  std::vector<double> numbers(tensor.element_count());
  const auto* halves = static_cast<const Float16*>(tensor.data());
  std::transform(halves, halves + numbers.size(), numbers.begin(),
                 [](Float16 half) { return static_cast<double>(half); });
  return numbers;
}

Term rows_of_features(Expansion& node) {
  const Term input(node, node.input(0));
  const std::optional<Dims>& shape = input.facts().shape;
  if (shape && shape->size() == 2) {
    return input;
  }
  return expect_shape(repeat_to(input, {1, 1}), "the input", {any_size, any_size});
}

Term multiply_by_rows(const Term& rows, const std::vector<float>& matrix, std::size_t count) {
  if (count == 0 || matrix.size() % count != 0) {
    fail<ModelError>("{} numbers do not make {} rows of equal length", matrix.size(), count);
  }

  const auto height = static_cast<std::int64_t>(count);
  Expansion& node = rows.node();
  const Term weights(node,
                     node.constant(Tensor::from(matrix, {height, std::ssize(matrix) / height})));
  return rows.apply("MatMul", {permute_axes(weights, {1, 0})});
}

Term transform_scores(const Term& scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::softmax:
      return scores.apply("Softmax");
    case PostTransform::logistic:
      return scores.then(Function::sigmoid);
    case PostTransform::softmax_zero:
      return softmax_zero(scores);
    case PostTransform::probit:
      return probit(scores);
    default:
      return scores;
  }
}

Term transform_targets(const Term& targets, std::int64_t count, PostTransform transform) {
  if (count == 1 && transform != PostTransform::none && transform != PostTransform::probit) {
    fail<UnsupportedError>("this post_transform of a single target is not supported");
  }
  return transform_scores(targets, transform);
}

Term scores_of_two_classes(const Term& score, Complement complement, PostTransform transform) {
  if (transform != PostTransform::none && transform != PostTransform::logistic) {
    fail<UnsupportedError>("this post_transform of one score for two classes is not supported");
  }

  // Pieces that are joined, since a pointwise program is slow on rows of two.
  const bool is_rest = complement == Complement::rest_of_one && transform == PostTransform::none;
  const Term first = is_rest ? score.like(1) - score : score.then(Function::negate);
  return transform_scores(join_along(1, {first, score}), transform);
}

Term best_classes(const Term& scores) {
  return scores.apply("ArgMax", {}, {{"axis", 1}, {"keepdims", 0}});
}

Term classes_above(const Term& score, double threshold) {
  return merge_axes((score.like(threshold) < score).to(DataType::int64), 0);
}

void set_labels_and_scores(const Tensor& labels, const Term& classes, const Term& scores) {
  Expansion& node = classes.node();
  node.set_outputs(
      {take_along({node, node.constant(labels)}, 0, classes), scores.to(DataType::float32)});
}

}  // namespace headrace
