#include "rewrite/fusions/repeated_heads.h"

#include <algorithm>

#include "ops/shape/reshaping.h"
#include "rewrite/matching/match.h"

namespace headrace {
namespace {

bool keeps_matrices(const Node& reshape) {
  const Dims& before = *reshape.inputs[0]->facts.shape;
  const Dims& after = *reshape.output()->facts.shape;
  return before.size() >= 2 && after.size() >= 2 &&
         std::equal(before.end() - 2, before.end(), after.end() - 2);
}

}  // namespace

std::optional<RepeatedHeads> find_repeated_heads(const Value* operand) {
  const std::size_t rank = operand->facts.shape->size();
  bool is_transposed = false;

  // A transpose may move to the end of the chain only past reshapes that keep each matrix whole.
  bool may_transpose = true;

  for (const Node* view = operand->producer; view != nullptr; view = view->inputs[0]->producer) {
    if (is_standard(*view, "Expand")) {
      const bool loses_an_axis = rank >= 3 && view->output()->facts.shape->size() > rank;
      return loses_an_axis ? std::optional(RepeatedHeads{view->output(), is_transposed})
                           : std::nullopt;
    }
    if (view->inputs.empty() || view->inputs[0] == nullptr || !view->inputs[0]->facts.shape) {
      break;
    }

    if (view->as<Reshaping>() != nullptr) {
      may_transpose = may_transpose && keeps_matrices(*view);
    } else if (may_transpose && transposes_matrices(*view)) {
      is_transposed = !is_transposed;
    } else {
      break;
    }
  }
  return std::nullopt;
}

}  // namespace headrace
