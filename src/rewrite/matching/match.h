#pragma once

#include <optional>

#include "graph/graph.h"
#include "primitives/pointwise.h"
#include "primitives/reduce.h"

namespace headrace {

/// Whether the node is that operator of ONNX's default domain.
inline bool is_standard(const Node& node, std::string_view type) {
  return node.op->domain.empty() && node.op->type == type;
}

/// The node that computes `value`, if it is that operator; else null.
inline const Node* produced_by(const Value* value, std::string_view type) {
  return value->producer != nullptr && is_standard(*value->producer, type) ? value->producer
                                                                           : nullptr;
}

/// The operation that computes `value`, if it is a `T`.
template <class T>
const T* producer_as(const Value* value) {
  return value->producer == nullptr ? nullptr : value->producer->as<T>();
}

/// The function, if `node` is one pointwise function of its inputs.
std::optional<Function> function_of(const Node* node);

/// The node that computes `value`, if it is just `function`; else null.
const Node* produced_by(const Value* value, Function function);

/// The number, if `value` is a constant float with one element, of any rank.
std::optional<double> number_of(const Value* value);

/// Whether the two are sure to have one shape at every call.
bool same_shape(const Value* left, const Value* right);

/// Whether `input` is sure to be broadcast into `result` along some axis.
bool is_repeated(const Value* input, const Value* result);

/// Whether the node swaps the last two axes of a value, whose rank is known.
bool transposes_matrices(const Node& node);

struct ValueAndNumber {
  Value* value = nullptr;
  double number = 0;
};

/// For a commutative `function` of a value and a number, in either order.
std::optional<ValueAndNumber> with_number(const Value* result, Function function);

/// A reduction that has made the axes from `first_axis` up to `end_axis` 1, and kept the others.
struct ReducedAxes {
  Value* input = nullptr;
  std::size_t first_axis = 0;
  std::size_t end_axis = 0;
};

/// The axes are read from the shapes, however the node came by them.
std::optional<ReducedAxes> reduced_by(const Value* result, Reduction reduction);

}  // namespace headrace
