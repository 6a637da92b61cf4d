#include "onnx/overrides.h"

#include <algorithm>

#include "base/data_types.h"
#include "base/elements.h"
#include "base/errors.h"
#include "base/hash.h"
#include "headrace/elements.h"
#include "headrace/text.h"
#include "onnx/schema.h"
#include "onnx/wire.h"

namespace headrace::onnx {
namespace {

/// One for each axis of a `ValueInfoProto` that is a plain tensor.
std::vector<std::string> read_denotations(std::string_view bytes) {
  const std::string_view type = value_of(bytes, ValueInfoField::type, &Field::bytes);
  const std::string_view tensor = value_of(type, TypeField::tensor, &Field::bytes);

  std::vector<std::string> denotations;
  for_each_field(value_of(tensor, TensorTypeField::shape, &Field::bytes), ShapeField::dim,
                 [&](const Field& size) {
                   denotations.push_back(find_text(size.bytes(), DimensionField::denotation));
                 });
  return denotations;
}

}  // namespace

Tensor given_initializer(std::string_view bytes, const FindInitializer& find) {
  if (!find) {
    return {};
  }

  const std::string name = find_text(bytes, TensorField::name);
  const Tensor given = find(name);
  if (!given) {
    return {};
  }

  const DataType dtype =
      data_type_from_onnx(value_of(bytes, TensorField::data_type, &Field::integer));
  std::vector<std::int64_t> sizes;
  for_each_number(bytes, TensorField::dims, WireType::varint,
                  [&](std::int64_t size) { sizes.push_back(size); });

  if (!given.is_array() || given.dtype() != dtype || !std::ranges::equal(given.shape(), sizes)) {
    const ValueInfo stored{.dtype = dtype,
                           .shape = std::vector<Dimension>(sizes.begin(), sizes.end())};
    fail<InputError>("initializer '{}': expected {}, but got {}", name, format_type(stored),
                     format_type(given));
  }

  require_on_host(given);
  Tensor copy = clone(given);
  normalize_booleans(copy);
  return copy;
}

void override_input_sizes(std::string_view bytes, const OverrideDimension& choose,
                          GraphSource& graph) {
  FlatMap<std::string, std::vector<std::string>> denotations;
  for_each_field(bytes, GraphField::input, [&](const Field& input) {
    denotations[find_text(input.bytes(), ValueInfoField::name)] = read_denotations(input.bytes());
  });

  for (ValueInfo& input : graph.inputs) {
    const std::vector<std::string>& of_axes = denotations[input.name];
    if (input.shape && input.shape->size() == of_axes.size()) {
      std::ranges::transform(*input.shape, of_axes, input.shape->begin(), choose);
    }
  }
}

}  // namespace headrace::onnx
