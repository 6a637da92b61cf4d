#include "ops/math/reduce.h"

#include "base/data_types.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

bool is_supported(Reduction reduction, DataType dtype) {
  const bool is_extreme = reduction == Reduction::maximum || reduction == Reduction::minimum;
  return dtype == DataType::float32 || dtype == DataType::float64 || is_integer(dtype) ||
         (dtype == DataType::boolean && is_extreme);
}

Expander expand_reduction(Reduction reduction) {
  return [reduction](Expansion& node) {
    const Definition& definition = node.definition();
    const Reduce reduce(
        {reduction, definition.flag("keepdims", true), definition.flag("noop_with_empty_axes")});
    node.set_output(node.apply(reduce, {node.input(0), node.input_or_attribute(1, "axes")}));
  };
}

}  // namespace

std::optional<PerAxis<bool>> Reduce::reduced_axes(const Inference& rule) const {
  const std::optional<Contents> axes = rule.has_input(1) ? rule.numbers(1) : Contents();
  if (!axes) {
    return std::nullopt;
  }

  PerAxis<bool> marks = mark_axes(*axes, rule.shape(0).size());
  if (axes->empty() && !options_.can_be_idle) {
    std::ranges::fill(marks, true);
  }
  return marks;
}

void Reduce::infer(Inference& rule) const {
  if (!is_supported(options_.reduction, rule.dtype(0))) {
    fail<UnsupportedError>("this reduction is not supported on {}", rule.dtype(0));
  }
  rule.set_type(rule.dtype(0));
  if (!rule.has_ranks()) {
    return;
  }

  const Dims& input = rule.shape(0);
  const std::optional<PerAxis<bool>> is_reduced = reduced_axes(rule);
  if (!is_reduced) {
    if (options_.keeps_axes) {
      rule.set_rank(input.size());
    }
    return;
  }

  Dims shape;
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    if (!(*is_reduced)[axis]) {
      rule.link_axis(0, axis, shape.size());
      shape.push_back(input[axis]);
    } else if (options_.keeps_axes) {
      shape.push_back(1);
    }
  }
  rule.set_shape(shape);
}

Layout Reduce::with_axes_kept(const Inference& rule) const {
  const PerAxis<bool> is_reduced = reduced_axes(rule).value();

  Shape shape = to_shape(rule.shape(0));
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = is_reduced[axis] ? 1 : shape[axis];
  }
  return Layout::dense(rule.dtype(0), shape);
}

void Reduce::convert(Conversion& node, Emitter& emit) const {
  const Handle<Layout> kept = options_.keeps_axes
                                  ? node.output_shape()
                                  : node.evaluate<&Reduce::with_axes_kept>("keep_axes");

  node.set_output(emit.launch(reduce_primitive, options_.reduction, {node.input(0)},
                              node.output_shape(), kept));
}

void register_reduce(Registrar& registrar) {
  registrar.add_expansion("ReduceSum", 1, expand_reduction(Reduction::sum));
  registrar.add_expansion("ReduceMean", 1, expand_reduction(Reduction::mean));
  registrar.add_expansion("ReduceProd", 1, expand_reduction(Reduction::product));
  registrar.add_expansion("ReduceMax", 1, expand_reduction(Reduction::maximum));
  registrar.add_expansion("ReduceMin", 1, expand_reduction(Reduction::minimum));
}

}  // namespace headrace
