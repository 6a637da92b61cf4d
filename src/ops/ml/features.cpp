#include <cmath>

#include "ops/ml/predictions.h"
#include "ops/registrar.h"

// The operators that prepare columns of numbers.

namespace headrace {
namespace {

/// A number for each feature would otherwise broadcast an input that has only one.
Term shaped_as(const Term& input, const Term& result) {
  return expect_shape(result, "the input with a number for each feature", {input.apply("Shape")});
}

void expand_array_feature_extractor(Expansion& node) {
  const Term data(node, node.exact_input(0));
  const std::optional<Dims>& shape = data.facts().shape;
  const Term rows = shape && shape->size() >= 2 ? data : repeat_to(data, {1, 1});
  node.set_output(take_along(rows, -1, reshaped({node, node.input(1)}, {-1})));
}

void expand_binarizer(Expansion& node) {
  const Term input(node, node.input(0));
  const Term numbers = input.dtype() == DataType::float32 ? input : input.to(DataType::float64);
  node.set_output(
      (numbers.like(node.definition().number("threshold", 0)) < numbers).to(input.dtype()));
}

/// Each input is flattened to rows, and cut or filled up with zeros to its stated width.
void expand_feature_vectorizer(Expansion& node) {
  const auto widths = node.definition().required<Integers>("inputdimensions");
  if (widths.size() != node.input_count() || widths.empty() || std::ranges::min(widths) < 0) {
    fail<ModelError>("inputdimensions must hold a width for each input");
  }

  std::vector<Term> pieces;
  for (std::size_t index = 0; index < widths.size(); ++index) {
    const Term input = Term(node, node.input(index)).to(DataType::float32);
    const Term rows = slice_axis(repeat_to(input, {1, 1}).apply("Flatten"), 1, 0, widths[index]);
    const Term missing = size_list(node, {widths[index]}) - size_along(rows, 1);

    const bool is_complete = rows.facts().shape && rows.facts().shape->back() == widths[index];
    pieces.push_back(is_complete ? rows : rows.apply("Pad", {size_list(node, {0, 0, 0, missing})}));
  }
  node.set_output(join_along(1, pieces));
}

void expand_imputer(Expansion& node) {
  const Definition& definition = node.definition();
  const Term input(node, node.input(0));
  const auto floats = read_list<float>(definition, "imputed_value_floats");
  const auto integers = read_list<std::int64_t>(definition, "imputed_value_int64s");
  const float replaced_float = definition.number("replaced_value_float", 0);
  const std::int64_t replaced_integer = definition.integer("replaced_value_int64", 0);
  if (floats.empty() == integers.empty()) {
    fail<ModelError>("it needs either imputed_value_floats or imputed_value_int64s");
  }

  const auto constant = [&](const Tensor& tensor) {
    return Term(node, node.constant(tensor)).to(input.dtype());
  };
  const Term replaced = floats.empty() ? constant(Tensor::from(Integers{replaced_integer}, {}))
                                       : input.like(replaced_float);
  const Term is_missing = !floats.empty() && std::isnan(replaced_float)
                              ? input.then(Function::is_nan)
                              : input.then(Function::equal, replaced);

  const Term imputed = constant(floats.empty() ? vector_of(integers) : vector_of(floats));
  node.set_output(shaped_as(input, select(is_missing, imputed, input)));
}

/// A row whose norm is zero stays as it is. "MAX" divides by the largest element, whatever its
/// sign.
void expand_normalizer(Expansion& node) {
  constexpr std::array reductions = {"ReduceMax", "ReduceL1", "ReduceL2"};
  const std::size_t kind = node.definition().choice("norm", {"MAX", "L1", "L2"});

  const Term input = Term(node, node.input(0)).to(DataType::float32);
  const Term norms = input.apply(reductions.at(kind), {node.integers({-1})});
  node.set_output(input / select(norms.then(Function::equal, 0), norms.like(1), norms));
}

void expand_scaler(Expansion& node) {
  const Term given(node, node.input(0));
  const Term input = given.dtype() == DataType::float64 ? given : given.to(DataType::float32);

  const auto read = [&](std::string_view name, double neutral) {
    const auto numbers = read_list<float>(node.definition(), name);
    return numbers.empty() ? input.like(neutral)
                           : Term(node, node.constant(vector_of(numbers))).to(input.dtype());
  };
  const Term scaled = ((input - read("offset", 0)) * read("scale", 1)).to(DataType::float32);
  node.set_output(shaped_as(input, scaled));
}

}  // namespace

void register_features(Registrar& registrar) {
  Registrar ml = registrar.in_domain(ml_domain);
  ml.add_expansion("ArrayFeatureExtractor", 1, &expand_array_feature_extractor);
  ml.add_expansion("Binarizer", 1, &expand_binarizer);
  ml.add_expansion("FeatureVectorizer", 1, &expand_feature_vectorizer);
  ml.add_expansion("Imputer", 1, &expand_imputer);
  ml.add_expansion("Normalizer", 1, &expand_normalizer);
  ml.add_expansion("Scaler", 1, &expand_scaler);
}

}  // namespace headrace
