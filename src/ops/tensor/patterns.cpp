#include <utility>

#include "base/data_types.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"

// Operators that compare each element's position with something.

namespace headrace {
namespace {

/// For each diagonal of the last two axes, how far it lies above the main one.
Term diagonals_of(const Term& matrices) {
  const Term rows = size_along(matrices, -2);
  return count_to(rows + size_along(matrices, -1)) - rows;
}

/// A matrix of their size, from a value for each of those.
Term along_diagonals(const Term& values, const Term& matrices) {
  return toeplitz(values, size_along(matrices, -2), size_along(matrices, -1));
}

void expand_trilu(Expansion& node) {
  const Term input(node, node.input(0));
  const Term diagonals = diagonals_of(input);

  Value* given = node.optional_input(1);
  const Term limit = given == nullptr ? diagonals.like(0) : Term(node, given);
  const bool is_upper = node.definition().flag("upper", true);
  const Term is_kept = along_diagonals(is_upper ? limit <= diagonals : diagonals <= limit, input);
  node.set_output(select(is_kept, input, input.like(0)));
}

void expand_eye_like(Expansion& node) {
  const Term input(node, node.exact_input(0));
  const Definition& definition = node.definition();
  const auto dtype = definition.integer("dtype", static_cast<std::int64_t>(input.dtype()));

  const Term is_one =
      diagonals_of(input).then(Function::equal, node.integers({definition.integer("k", 0)}));
  node.set_output(along_diagonals(is_one.to(data_type_from_onnx(dtype)), input));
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

  // A pair of coordinates for each step of each sample, whose features then move as one block.
  const Term data(node, input);
  const auto along = [&](std::int64_t axis, const Term& vector) {
    return insert_axes(vector, {1 - axis, 2});
  };
  const Term time = along(time_axis, count_to(size_along(data, time_axis)));
  const Term length = along(batch_axis, {node, node.input(1)});
  const Term source = select(time < length, length - 1 - time, time);
  const std::vector<AxisSize> sizes = {size_along(data, 0), size_along(data, 1), 1};

  std::vector coordinates(2, repeat_to(source, sizes));
  coordinates[batch_axis] =
      repeat_to(along(batch_axis, count_to(size_along(data, batch_axis))), sizes);
  node.set_output(data.apply("GatherND", {join_along(2, coordinates)}));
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
