#include <numeric>

#include "base/data_types.h"
#include "base/elements.h"
#include "ops/ml/predictions.h"
#include "ops/registrar.h"
#include "ops/text/key_table.h"

// The operators that turn categories into numbers, and back.

namespace headrace {
namespace {

constexpr std::string_view default_string = "_Unused";

Integers count_up(std::int64_t count) {
  Integers numbers(count);
  std::ranges::iota(numbers, 0);
  return numbers;
}

Tensor flattened(const Tensor& tensor) {
  return {tensor.dtype(), {tensor.element_count()}, {1}, tensor.data(), tensor.owner()};
}

/// The one of several attributes that lists keys or values.
Tensor read_column(const Definition& definition, const std::string& role) {
  std::vector<Tensor> given;
  if (const auto integers = definition.integers(role + "_int64s")) {
    given.push_back(vector_of(*integers));
  }
  if (const auto floats = definition.find<std::vector<float>>(role + "_floats")) {
    given.push_back(vector_of(*floats));
  }
  if (const auto strings = definition.find<std::vector<std::string>>(role + "_strings")) {
    given.push_back(vector_of(*strings));
  }
  if (const auto tensor = definition.find<Tensor>(role + "_tensor")) {
    given.push_back(flattened(*tensor));
  }

  if (given.size() != 1) {
    fail<ModelError>("it needs one list of {}, but has {}", role, given.size());
  }
  return given.front();
}

/// A vector of one element, which an unknown key gives.
Tensor read_default(const Definition& definition, DataType dtype) {
  definition.ignore({"default_float", "default_int64", "default_string"});

  if (const auto tensor = definition.find<Tensor>("default_tensor")) {
    if (tensor->element_count() != 1 || tensor->dtype() != dtype) {
      fail<ModelError>("default_tensor must be one {}", dtype);
    }
    return flattened(*tensor);
  }

  if (dtype == DataType::string) {
    return vector_of(std::vector{
        definition.find<std::string>("default_string").value_or(std::string(default_string))});
  }
  return is_floating(dtype)
             ? tensor_of_numbers(dtype, {1}, {definition.number("default_float", -0.0F)})
             : make_tensor(dtype, {1}, {definition.integer("default_int64", -1)});
}

void map_keys_to_values(Expansion& node, const Tensor& keys, const Tensor& values,
                        KeyTable::Repeats repeats = KeyTable::Repeats::last) {
  if (keys.element_count() != values.element_count()) {
    fail<ModelError>("it has {} keys, but {} values", keys.element_count(), values.element_count());
  }

  const Term fallback(node, node.constant(read_default(node.definition(), values.dtype())));
  const Term table = join_along(0, {{node, node.constant(values)}, fallback});
  node.set_output(
      take_along(table, 0, find_keys(node, node.exact_input(0), KeyTable(keys, repeats))));
}

/// From whichever of the two lists the input is like.
void map_either_way(Expansion& node, const Integers& integers, std::string_view strings_name) {
  const Tensor strings = vector_of(read_list<std::string>(node.definition(), strings_name));
  if (node.exact_input(0)->facts.dtype == DataType::string) {
    map_keys_to_values(node, strings, vector_of(integers));
  } else {
    map_keys_to_values(node, vector_of(integers), strings);
  }
}

void expand_category_mapper(Expansion& node) {
  map_either_way(node, read_list<std::int64_t>(node.definition(), "cats_int64s"), "cats_strings");
}

void expand_first_label_encoder(Expansion& node) {
  const auto classes = read_list<std::string>(node.definition(), "classes_strings");
  map_either_way(node, count_up(std::ssize(classes)), "classes_strings");
}

void expand_label_encoder(Expansion& node) {
  const Tensor keys = read_column(node.definition(), "keys");
  const Tensor values = read_column(node.definition(), "values");

  // Before opset 4 the standard does not say which of equal keys counts.
  map_keys_to_values(
      node, keys, values,
      node.definition().opset < 4 ? KeyTable::Repeats::first : KeyTable::Repeats::last);
}

void expand_one_hot_encoder(Expansion& node) {
  const Definition& definition = node.definition();
  const Tensor categories = read_integers_or_strings(definition, "cats_int64s", "cats_strings");
  const UnknownKeys unknown = definition.flag("zeros", /*fallback=*/true) ? UnknownKeys::come_last
                                                                          : UnknownKeys::are_errors;

  Value* input = node.exact_input(0);
  if (is_floating(input->facts.dtype)) {
    input = cast(node, input, DataType::int64);
  }

  // The rows of an identity matrix, and one of zeros for an unknown key.
  const std::int64_t count = categories.element_count();
  Integers diagonals(2 * count + 2);
  diagonals[count + 1] = 1;

  const Term values(
      node, node.constant(make_tensor(DataType::float32, {std::ssize(diagonals)}, diagonals)));
  node.set_output(
      take_along(toeplitz(values, count + 1, count), 0,
                 find_keys(node, input, KeyTable(categories, KeyTable::Repeats::last), unknown)));
}

}  // namespace

void register_encoders(Registrar& registrar) {
  Registrar ml = registrar.in_domain(ml_domain);
  ml.add_expansion("CategoryMapper", 1, &expand_category_mapper);
  ml.add_expansion("LabelEncoder", 1, &expand_first_label_encoder);
  ml.add_expansion("LabelEncoder", 2, &expand_label_encoder);
  ml.add_expansion("OneHotEncoder", 1, &expand_one_hot_encoder);
}

}  // namespace headrace
