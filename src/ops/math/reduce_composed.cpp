#include "base/data_types.h"
#include "ops/math/magnitudes.h"
#include "ops/registrar.h"

// Reductions that are a sum between pointwise functions.

namespace headrace {
namespace {

Term reduce(Expansion& node, std::string_view type, Value* value, bool keeps_axes) {
  const Attributes attributes = {
      {"keepdims", keeps_axes ? 1 : 0},
      {"noop_with_empty_axes", node.definition().integer("noop_with_empty_axes", 0)}};
  return {node, node.apply(type, {value, node.input_or_attribute(1, "axes")}, attributes)};
}

bool keeps_axes(const Expansion& node) {
  return node.definition().flag("keepdims", true);
}

Term sum(Expansion& node, Value* value) {
  return reduce(node, "ReduceSum", value, keeps_axes(node));
}

Term sum_of_magnitudes(Expansion& node, const Term& x) {
  return sum(node, x.then(Function::absolute));
}

Term sum_of_squares(Expansion& node, const Term& x) {
  return sum(node, x * x);
}

Term length(Expansion& node, const Term& x) {
  const Term peak = reduce(node, "ReduceMax", x.then(Function::absolute), true);
  const Term scale = scale_for_squares(peak);
  const Term scaled_length = sum_of_squares(node, x * scale).then(Function::square_root);
  return scaled_length / (keeps_axes(node) ? scale : reduce(node, "ReduceMax", scale, false));
}

Term log_sum(Expansion& node, const Term& x) {
  return sum(node, x).then(Function::logarithm);
}

/// Shifted by the largest element, where that is finite, so that nothing overflows.
Term log_sum_exp(Expansion& node, const Term& x) {
  const auto shift = [&](bool keeps) {
    const Term largest = reduce(node, "ReduceMax", x, keeps);
    const Term is_finite =
        largest.then(Function::absolute) < std::numeric_limits<double>::infinity();
    return select(is_finite, largest, x.like(0));
  };
  return log_sum(node, (x - shift(true)).then(Function::exponential)) + shift(keeps_axes(node));
}

Expander expand_as(Term (*formula)(Expansion&, const Term&), bool needs_floats) {
  return [=](Expansion& node) {
    const Term x(node, node.input(0));
    const bool converts = needs_floats && !is_floating(x.dtype());
    node.set_output(formula(node, converts ? x.to(DataType::float64) : x).to(x.dtype()));
  };
}

}  // namespace

void register_reduce_composed(Registrar& registrar) {
  registrar.add_expansion("ReduceL1", 1, expand_as(&sum_of_magnitudes, /*needs_floats=*/false));
  registrar.add_expansion("ReduceSumSquare", 1, expand_as(&sum_of_squares, /*needs_floats=*/false));
  registrar.add_expansion("ReduceL2", 1, expand_as(&length, /*needs_floats=*/true));
  registrar.add_expansion("ReduceLogSum", 1, expand_as(&log_sum, /*needs_floats=*/true));
  registrar.add_expansion("ReduceLogSumExp", 1, expand_as(&log_sum_exp, /*needs_floats=*/true));
}

}  // namespace headrace
