#pragma once

#include <span>

#include "ops/shape/axes.h"

// What the models of `ai.onnx.ml` have in common: rows of features in, and scores and labels out.
//
// The standard says little of a classifier that has one score for two classes. Converters write
// what gives the right answer on ONNX Runtime, so those cases follow it.

namespace headrace {

inline constexpr std::string_view ml_domain = "ai.onnx.ml";

/// In the order of TreeEnsemble's numbers for them.
enum class PostTransform : std::uint8_t { none, softmax, logistic, softmax_zero, probit };

PostTransform read_post_transform(const Definition& definition);

/// Empty if the attribute is absent.
template <class T>
std::vector<T> read_list(const Definition& definition, std::string_view name) {
  return definition.find<std::vector<T>>(name).value_or(std::vector<T>());
}

template <class T>
Tensor vector_of(const std::vector<T>& items) {
  return Tensor::from(items, {std::ssize(items)});
}

/// A vector from the one of two attributes that is given, and not empty.
Tensor read_integers_or_strings(const Definition& definition, std::string_view integers,
                                std::string_view strings);

/// The elements of a contiguous tensor of any type that holds numbers.
std::vector<double> read_wide_numbers(const Tensor& tensor);

/// The first input as a matrix. A vector is one row.
Term rows_of_features(Expansion& node);

/// `rows` times the transpose of a constant matrix, which has that many rows.
Term multiply_by_rows(const Term& rows, const std::vector<float>& matrix, std::size_t count);

/// Of each row.
Term transform_scores(const Term& scores, PostTransform transform);

/// A regressor's. For a single target, ONNX Runtime ignores all transforms but the probit, so those
/// are refused.
Term transform_targets(const Term& targets, std::int64_t count, PostTransform transform);

/// What the first of two classes gets for a score, when the model has one only for the second.
enum class Complement : std::uint8_t { negative, rest_of_one };

/// Two transformed columns from one.
Term scores_of_two_classes(const Term& score, Complement complement, PostTransform transform);

/// For each row, the first class that has the highest score.
Term best_classes(const Term& scores);

/// For each row, 1 if its one score is above the threshold, and else 0.
Term classes_above(const Term& score, double threshold);

/// Gives a classifier's two outputs.
void set_labels_and_scores(const Tensor& labels, const Term& classes, const Term& scores);

}  // namespace headrace
