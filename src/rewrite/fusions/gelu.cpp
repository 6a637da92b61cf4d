#include <cmath>
#include <map>
#include <numbers>

#include "ops/pointwise/pointwise.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/rewrites.h"

// Exporters order, group and spell the factors of `x * (1 + gate(polynomial of x)) / 2` in many
// ways. So the match multiplies the expression out, and compares coefficients.

namespace headrace {
namespace {

/// No spelling is deeper than this, and it keeps the search from following long chains.
constexpr int max_depth = 6;

/// A polynomial in two values, `x` and `gate`, by their exponents.
using Polynomial = std::map<std::pair<int, int>, double>;

Polynomial times(const Polynomial& left, const Polynomial& right) {
  Polynomial product;
  for (const auto& [left_exponents, left_coefficient] : left) {
    for (const auto& [right_exponents, right_coefficient] : right) {
      product[{left_exponents.first + right_exponents.first,
               left_exponents.second + right_exponents.second}] +=
          left_coefficient * right_coefficient;
    }
  }
  return product;
}

Polynomial constant(double number) {
  return {{{0, 0}, number}};
}

bool is_arithmetic(const Node* node) {
  const std::optional<Function> function = function_of(node);
  return function == Function::add || function == Function::multiply ||
         (function == Function::divide && number_of(node->inputs[1]));
}

std::optional<Polynomial> multiply_out(const Value* value, const Value* x, const Value* gate,
                                       int depth = max_depth) {
  if (value == x || value == gate) {
    return Polynomial{{value == x ? std::pair(1, 0) : std::pair(0, 1), 1}};
  }
  if (const std::optional<double> number = number_of(value)) {
    return constant(*number);
  }

  const Node* node = value->producer;
  if (depth == 0 || !is_arithmetic(node)) {
    return std::nullopt;
  }

  std::optional<Polynomial> left = multiply_out(node->inputs[0], x, gate, depth - 1);
  const std::optional<Polynomial> right = multiply_out(node->inputs[1], x, gate, depth - 1);
  if (!left || !right) {
    return std::nullopt;
  }

  if (function_of(node) == Function::add) {
    for (const auto& [exponents, coefficient] : *right) {
      (*left)[exponents] += coefficient;
    }
    return left;
  }
  return times(*left,
               function_of(node) == Function::divide ? constant(1 / right->at({0, 0})) : *right);
}

/// Up to the rounding of a few float32 constants.
bool matches(const std::optional<Polynomial>& found, const Polynomial& expected) {
  return found && std::ranges::equal(*found, expected, [](const auto& left, const auto& right) {
           return left.first == right.first && std::abs(left.second / right.second - 1) < 1e-6;
         });
}

/// `value`, and all that it is an arithmetic function of.
void collect_terms(Value* value, std::vector<Value*>& terms, int depth = max_depth) {
  if (value->is_constant() || std::ranges::contains(terms, value)) {
    return;
  }

  terms.push_back(value);
  if (depth > 0 && is_arithmetic(value->producer)) {
    for (Value* input : value->producer->inputs) {
      collect_terms(input, terms, depth - 1);
    }
  }
}

}  // namespace

void fuse_gelu(Graph& graph, Node& node) {
  if (!is_arithmetic(&node)) {
    return;
  }

  const double root = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static const Polynomial outer = {{{1, 0}, 0.5}, {{1, 1}, 0.5}};
  static const Polynomial inside_erf = {{{1, 0}, 1 / std::numbers::sqrt2}};
  static const Polynomial inside_tanh = {{{1, 0}, root}, {{3, 0}, root * 0.044715}};

  std::vector<Value*> terms;
  collect_terms(node.output(), terms);

  for (const Value* gate : terms) {
    const bool is_erf = produced_by(gate, Function::erf) != nullptr;
    if (!is_erf && produced_by(gate, Function::tanh) == nullptr) {
      continue;
    }

    for (Value* x : terms) {
      if (same_shape(x, node.output()) && matches(multiply_out(node.output(), x, gate), outer) &&
          matches(multiply_out(gate->producer->inputs[0], x, nullptr),
                  is_erf ? inside_erf : inside_tanh)) {
        const Function gelu = is_erf ? Function::gelu : Function::gelu_tanh;
        graph.redefine(node, graph.intern(Pointwise::of(gelu, {x})), {x});
        return;
      }
    }
  }
}

}  // namespace headrace
