#include "rewrite/liveness/masks.h"

#include <cmath>

#include "base/data_types.h"
#include "base/elements.h"
#include "ops/pointwise/pointwise.h"
#include "primitives/live_tokens.h"
#include "rewrite/matching/match.h"

namespace headrace {
namespace {

/// What a register of a score program holds, from the least to the most that is in it.
enum class Holds : std::uint8_t {
  /// The same for all queries and keys.
  number,

  /// Anything else that does not follow from the product.
  operand,

  /// A function of the product and numbers.
  score,

  /// Such a score with operands added, or put in its place.
  masked_score,
};

/// Whether a step keeps the distance between two keys at what it is for products of 0, give or take
/// the distance of their products.
bool keeps_distances(const Instruction& step, std::span<const Holds> registers,
                     std::span<Value* const> operands) {
  const Holds first = registers[step.operands[0]];
  const Holds second = registers[step.operands[1]];

  const auto factor = [&](std::size_t side) {
    const std::size_t input = step.operands[side] - 1;
    return input < operands.size() ? number_of(operands[input]) : std::nullopt;
  };
  const auto shrinks = [&](std::size_t side) {
    return factor(side) && std::abs(*factor(side)) <= 1;
  };

  switch (step.function) {
    case Function::cast:
      return is_floating(step.dtype);
    case Function::add:
    case Function::subtract:
      return std::min(first, second) < Holds::score;
    case Function::select:
      return first < Holds::score;
    case Function::maximum:
    case Function::minimum:
      return std::min(first, second) == Holds::number;
    case Function::multiply:
      return shrinks(0) || shrinks(1);
    case Function::divide:
      return factor(1) && std::abs(*factor(1)) >= 1;
    default:
      return false;
  }
}

bool only_masks(const PointwiseProgram& program, std::span<Value* const> operands) {
  std::vector<Holds> registers = {Holds::score};
  for (const Value* operand : operands) {
    registers.push_back(product(*operand->facts.shape) == 1 ? Holds::number : Holds::operand);
  }

  for (const Instruction& step : program.instructions()) {
    Holds most = Holds::number;
    bool has_operand = false;
    for (const std::uint8_t source : step.sources()) {
      most = std::max(most, registers[source]);
      has_operand = has_operand || registers[source] == Holds::operand;
    }

    const bool is_masked = most == Holds::masked_score || (most == Holds::score && has_operand);
    if (is_masked && !keeps_distances(step, registers, operands)) {
      return false;
    }
    registers.push_back(is_masked ? Holds::masked_score : most);
  }
  return registers.back() == Holds::masked_score;
}

bool multiplies(const PointwiseProgram& program) {
  return std::ranges::contains(program.instructions(), Function::multiply, &Instruction::function);
}

bool has_huge_number(const Value* constant) {
  const auto is_huge = [](double number) { return std::abs(number) >= hiding_distance; };
  const Tensor& tensor = constant->facts.elements;

  if (tensor.dtype() == DataType::float32) {
    return std::ranges::any_of(
        std::span(reinterpret_cast<const float*>(tensor.data()), tensor.element_count()), is_huge);
  }

  // A list of integers holds indices, and no scores.
  return (is_floating(tensor.dtype()) || tensor.element_count() == 1) &&
         std::ranges::any_of(read_numbers(tensor), is_huge);
}

}  // namespace

bool MaskReader::can_hide_keys(const PointwiseProgram& scores, std::span<Value* const> operands) {
  const auto varies_by_key = [](const Value* operand) {
    return !operand->facts.shape->empty() && operand->facts.shape->back() != 1;
  };

  return only_masks(scores, operands) && std::ranges::any_of(operands, varies_by_key) &&
         std::ranges::any_of(operands, [&](const Value* operand) {
           return may_be_huge(operand, multiplies(scores));
         });
}

/// An input of floats may be the mask itself. One that is multiplied is taken to hold 0 and 1.
bool MaskReader::may_be_huge(const Value* operand, bool is_scaled) {
  const auto [known, is_new] = is_huge_.try_emplace({operand, is_scaled}, false);
  std::vector<std::pair<const Value*, bool>> waiting = {known->first};
  std::set<std::pair<const Value*, bool>> seen;

  while (is_new && !known->second && !waiting.empty()) {
    const auto [value, scaled] = waiting.back();
    waiting.pop_back();
    if (value == nullptr || value->facts.dtype == DataType::boolean ||
        !seen.emplace(value, scaled).second) {
      continue;
    }

    const Node* node = value->producer;
    if (node == nullptr) {
      known->second = value->is_constant() ? has_huge_number(value)
                                           : !scaled && is_floating(value->facts.dtype);
    } else if (!node->op->operation->reads_only_shapes()) {
      const auto* pointwise = node->as<Pointwise>();
      for (std::size_t input = 0; input < node->inputs.size(); ++input) {
        if (!node->op->operation->reads_elements(input)) {
          waiting.emplace_back(node->inputs[input], scaled || (pointwise != nullptr &&
                                                               multiplies(pointwise->program())));
        }
      }
    }
  }
  return known->second;
}

}  // namespace headrace
