#include "base/data_types.h"
#include "base/elements.h"
#include "graph/source.h"
#include "ops/registrar.h"
#include "ops/tensor/bit_packing.h"

namespace headrace {
namespace {

template <class T>
std::optional<Tensor> scalar_or_vector(const Definition& definition, const std::string& name) {
  if (const auto scalar = definition.find<T>(name)) {
    return Tensor::from(std::vector{*scalar}, {});
  }
  if (const auto values = definition.find<std::vector<T>>(name + "s")) {
    return Tensor::from(*values, {std::ssize(*values)});
  }
  return std::nullopt;
}

Value* unpack_if_packed(Expansion& node, Value* constant) {
  const auto number = node.definition().find<std::int64_t>(packed_type_attribute);
  if (!number) {
    return constant;
  }

  const DataType dtype = data_type_from_onnx(*number);
  if (bits_of(dtype) > 4) {
    fail<ModelError>("{} is not packed", dtype);
  }
  return node.apply(UnpackBits(static_cast<std::int64_t>(bits_of(dtype)), dtype), {constant});
}

void expand_constant(Expansion& node) {
  const Definition& definition = node.definition();

  for (const std::optional<Tensor>& tensor :
       {definition.find<Tensor>("value"), definition.find<Tensor>("sparse_value"),
        scalar_or_vector<float>(definition, "value_float"),
        scalar_or_vector<std::int64_t>(definition, "value_int"),
        scalar_or_vector<std::string>(definition, "value_string")}) {
    if (tensor) {
      node.set_output(unpack_if_packed(node, node.constant(*tensor)));
      return;
    }
  }
  fail<ModelError>("it has no value");
}

/// As a view of one element, it takes no memory however large it is.
void expand_constant_of_shape(Expansion& node) {
  const Tensor value =
      node.definition().find<Tensor>("value").value_or(make_scalar(DataType::float32, 0));
  if (value.element_count() != 1) {
    fail<ModelError>("its value must have one element, but has {}", value.element_count());
  }

  Value* scalar = node.constant({value.dtype(), {}, {}, value.data(), value.owner()});
  node.set_output(node.apply("Expand", {scalar, node.input(0)}));
}

}  // namespace

void register_constant(Registrar& registrar) {
  registrar.add_expansion("Constant", 1, &expand_constant);
  registrar.add_expansion("ConstantOfShape", 9, &expand_constant_of_shape);
}

}  // namespace headrace
