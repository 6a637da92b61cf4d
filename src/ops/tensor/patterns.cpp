#include <utility>

#include "base/data_types.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"

// Operators that compare each element's position with something.

namespace headrace {
namespace {

/// How far each element of the last two axes lies to the right of the main diagonal.
Term diagonal_of(Expansion& node, Value* matrices) {
  return positions_along(node, matrices, -1) - positions_along(node, matrices, -2);
}

void expand_trilu(Expansion& node) {
  const Term input(node, node.input(0));
  const Term diagonal = diagonal_of(node, input);

  Value* given = node.optional_input(1);
  const Term limit = given == nullptr ? diagonal.like(0) : Term(node, given);
  const bool is_upper = node.definition().flag("upper", true);
  node.set_output(select(is_upper ? limit <= diagonal : diagonal <= limit, input, input.like(0)));
}

void expand_eye_like(Expansion& node) {
  Value* input = node.exact_input(0);
  const Definition& definition = node.definition();
  const auto dtype = definition.integer("dtype", static_cast<std::int64_t>(input->facts.dtype));

  const Term is_one = diagonal_of(node, input).then(Function::equal, definition.integer("k", 0));
  node.set_output(is_one.to(data_type_from_onnx(dtype)));
}

void expand_one_hot(Expansion& node) {
  const std::int64_t axis = node.definition().integer("axis", -1);
  const Term depth = Term(node, node.exact_input(1)).to(DataType::int64);
  const Term scalar_depth = reshaped(node, depth, {node.integers({})});

  Term indices(node, node.apply("Unsqueeze", {node.exact_input(0), node.integers({axis})}));
  indices = indices.to(DataType::int64);
  if (node.definition().opset >= 11) {
    indices = select(indices < 0, indices + scalar_depth, indices);
  }

  const auto value = [&](double index) {
    return node.apply("Gather", {node.exact_input(2), node.scalar(depth, index)});
  };
  const Term classes = along_axis(node, count_to(depth), indices, axis);
  node.set_output(indices.then(Function::equal, classes).apply("Where", {value(1), value(0)}));
}

void expand_hardmax(Expansion& node) {
  const bool flattens = node.definition().opset < 13;
  std::int64_t axis = node.definition().integer("axis", flattens ? 1 : -1);

  Value* input = node.input(0);
  Value* rows = input;
  if (flattens) {
    rows = node.apply("Flatten", {input}, {{"axis", std::exchange(axis, 1)}});
  }

  Value* largest = node.apply("ArgMax", {rows}, {{"axis", axis}});
  const Term is_largest = positions_along(node, rows, axis).then(Function::equal, largest);
  node.set_output(reshaped(node, is_largest.to(input->facts.dtype), {sizes_of(node, input)}));
}

void expand_reverse_sequence(Expansion& node) {
  const std::int64_t time_axis = node.definition().integer("time_axis", 0);
  const std::int64_t batch_axis = node.definition().integer("batch_axis", 1);
  if (std::min(time_axis, batch_axis) != 0 || std::max(time_axis, batch_axis) != 1) {
    fail<ModelError>("its time and batch axes must be 0 and 1, but are {} and {}", time_axis,
                     batch_axis);
  }

  Value* input = node.exact_input(0);

  const Term time = positions_along(node, input, time_axis);
  const Term length = along_axis(node, node.input(1), input, batch_axis);
  Value* source = select(time < length, length - 1 - time, time);
  Value* indices = node.apply("Expand", {source, sizes_of(node, input)});
  node.set_output(node.apply("GatherElements", {input, indices}, {{"axis", time_axis}}));
}

}  // namespace

void register_patterns(Registrar& registrar) {
  registrar.add_expansion("EyeLike", 9, &expand_eye_like);
  registrar.discontinuous().add_expansion("Hardmax", 1, &expand_hardmax);
  registrar.discontinuous().add_expansion("OneHot", 9, &expand_one_hot);
  registrar.add_expansion("ReverseSequence", 10, &expand_reverse_sequence);
  registrar.add_expansion("Trilu", 14, &expand_trilu);
}

}  // namespace headrace
