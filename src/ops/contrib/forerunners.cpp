#include "ops/contrib/forwarding.h"
#include "ops/microsoft.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

// Operators that ONNX Runtime had in its own domain before the standard took them up.

namespace headrace {
namespace {

/// `opset` is the standard's first to have it.
Expander as_standard(std::string_view type, int opset) {
  return [type, opset](Expansion& node) {
    node.set_output(forward_to(type, opset, node, node.exact_inputs()));
  };
}

void expand_dims(Expansion& node) {
  const Term axis = reshaped(Term(node, node.input(1)).to(DataType::int64), {1});
  node.set_output(node.apply("Unsqueeze", {node.exact_input(0), axis}));
}

/// Its pads may be a matrix of one row.
void expand_first_pad(Expansion& node) {
  Value* pads = reshaped({node, node.input(1)}, {-1});
  node.set_output(
      forward_to("Pad", 11, node, {node.exact_input(0), pads, node.optional_exact_input(2)}));
}

/// Its operands may be vectors of one element, and its step may be left out.
void expand_first_range(Expansion& node) {
  const auto operand = [&](std::size_t index) { return reshaped({node, node.input(index)}, {}); };
  const Term start = operand(0);
  node.set_output(start.apply(
      "Range", {operand(1), node.optional_input(2) == nullptr ? start.like(1) : operand(2)}));
}

/// The elements are in the order that they first come, and it gives no first positions.
void expand_first_unique(Expansion& node) {
  const Attributes attributes = {{"sorted", 0}};
  const Definition standard{
      .type = "Unique", .opset = 11, .attributes = attributes, .output_count = 4};
  const Term elements = expect_shape({node, node.exact_input(0)}, "the input", {any_size});

  const std::vector<Value*> results = node.apply(standard, {elements});
  node.set_outputs({results[0], results[2], results[3]});
}

void expand_matmul_of_int16(Expansion& node) {
  for (const std::size_t index : {0, 1}) {
    if (const DataType dtype = node.input(index)->facts.dtype; dtype != DataType::int16) {
      fail<UnsupportedError>("it takes int16, but input {} is {}", index, dtype);
    }
  }
  node.set_output(Term(node, node.input(0))
                      .to(DataType::int32)
                      .apply("MatMul", {Term(node, node.input(1)).to(DataType::int32)}));
}

}  // namespace

void register_forerunners(Registrar& registrar) {
  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.add_expansion("ExpandDims", 1, &expand_dims);
  microsoft.add_expansion("GatherND", 1, as_standard("GatherND", 11));
  microsoft.add_expansion("GridSample", 1, as_standard("GridSample", 16));
  microsoft.add_expansion("MatMulInteger16", 1, &expand_matmul_of_int16);
  microsoft.add_expansion("Pad", 1, &expand_first_pad);
  microsoft.add_expansion("Range", 1, &expand_first_range);
  microsoft.add_expansion("Trilu", 1, as_standard("Trilu", 14));
  microsoft.add_expansion("Unique", 1, &expand_first_unique);
}

}  // namespace headrace
