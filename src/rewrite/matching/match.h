#pragma once

#include <optional>

#include "graph/graph.h"
#include "primitives/pointwise.h"

namespace headrace {

/// Whether the node is that operator of ONNX's default domain.
inline bool is_standard(const Node& node, std::string_view type) {
  return node.op->domain.empty() && node.op->type == type;
}

/// The function, if `node` is one pointwise function of its inputs.
std::optional<Function> function_of(const Node* node);

/// The node that computes `value`, if it is just `function`; else null.
const Node* produced_by(const Value* value, Function function);

/// The number, if `value` is a constant float with one element, of any rank.
std::optional<double> number_of(const Value* value);

/// Whether the two are sure to have one shape at every call.
bool same_shape(const Value* left, const Value* right);

/// Whether the node swaps the last two axes of a value, whose rank is known.
bool transposes_matrices(const Node& node);

struct ValueAndNumber {
  Value* value = nullptr;
  double number = 0;
};

/// For a commutative `function` of a value and a number, in either order.
std::optional<ValueAndNumber> with_number(const Value* result, Function function);

}  // namespace headrace
