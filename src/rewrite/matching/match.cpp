#include "rewrite/matching/match.h"

#include <algorithm>

#include "base/elements.h"
#include "ops/math/reduce.h"
#include "ops/pointwise/pointwise.h"

namespace headrace {

std::optional<Function> function_of(const Node* node) {
  const auto* pointwise = node == nullptr ? nullptr : node->as<Pointwise>();
  return pointwise == nullptr ? std::nullopt : pointwise->single_function();
}

const Node* produced_by(const Value* value, Function function) {
  return function_of(value->producer) == function ? value->producer : nullptr;
}

std::optional<double> number_of(const Value* value) {
  const DataType dtype = value->facts.dtype;
  const bool is_float = dtype == DataType::float32 || dtype == DataType::float64;

  if (!is_float || !value->is_constant() || value->facts.elements.element_count() != 1) {
    return std::nullopt;
  }
  return read_numbers(value->facts.elements).front();
}

bool is_repeated(const Value* input, const Value* result) {
  if (!input->facts.shape || !result->facts.shape) {
    return false;
  }

  const auto is_not_one = [](const Dim& size) { return size != 1; };
  return std::ranges::count_if(*input->facts.shape, is_not_one) <
         std::ranges::count_if(*result->facts.shape, is_not_one);
}

bool same_shape(const Value* left, const Value* right) {
  return left->facts.shape && left->facts.shape == right->facts.shape;
}

bool transposes_matrices(const Node& node) {
  if (!is_standard(node, "Transpose")) {
    return false;
  }

  const std::size_t rank = node.output()->facts.shape->size();
  return rank >= 2 && std::ranges::all_of(node.findings.axis_links, [&](const AxisLink& link) {
           const bool is_batch = link.input_axis + 2 < rank;
           return link.output_axis == (is_batch ? link.input_axis : 2 * rank - 3 - link.input_axis);
         });
}

std::optional<ValueAndNumber> with_number(const Value* result, Function function) {
  const Node* node = produced_by(result, function);

  for (std::size_t side = 0; node != nullptr && side < 2; ++side) {
    if (const std::optional<double> number = number_of(node->inputs[side])) {
      return ValueAndNumber{node->inputs[1 - side], *number};
    }
  }
  return std::nullopt;
}

std::optional<ReducedAxes> reduced_by(const Value* result, Reduction reduction) {
  const Node* node = result->producer;
  const auto* reduce = producer_as<Reduce>(result);
  if (reduce == nullptr || reduce->reduction() != reduction) {
    return std::nullopt;
  }

  const std::optional<Dims>& before = node->inputs[0]->facts.shape;
  const std::optional<Dims>& after = result->facts.shape;
  if (!before || !after || before->size() != after->size()) {
    return std::nullopt;
  }

  const std::size_t first = std::ranges::mismatch(*after, *before).in1 - after->begin();
  std::size_t end = after->size();
  while (end > first && (*after)[end - 1] == (*before)[end - 1]) {
    --end;
  }

  const bool is_run = first < end && product(axes_of(*after, first, end)) == 1;
  return is_run ? std::optional(ReducedAxes{node->inputs[0], first, end}) : std::nullopt;
}

}  // namespace headrace
