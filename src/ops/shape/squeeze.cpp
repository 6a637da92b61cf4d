#include "ops/registrar.h"
#include "ops/shape/reshaping.h"

namespace headrace {
namespace {

class Squeeze final : public Reshaping {
  std::optional<Dims> infer_shape(const Inference& rule) const override {
    const std::optional<Contents> axes = rule.has_input(1) ? rule.numbers(1) : Contents();
    if (!rule.has_ranks() || !axes) {
      return std::nullopt;
    }

    // Without axes every size of 1 goes, so the rank depends on the sizes.
    const Dims& input = rule.shape(0);
    if (axes->empty() && !are_numbers(input)) {
      return std::nullopt;
    }

    const PerAxis<bool> is_named = mark_axes(*axes, input.size());
    Dims shape;
    for (std::size_t axis = 0; axis < input.size(); ++axis) {
      if (is_named[axis] && surely_differ(input[axis], 1)) {
        fail<InputError>("axis {} of the shape {} cannot be squeezed", axis, to_string(input));
      }
      if (axes->empty() ? input[axis] != 1 : !is_named[axis]) {
        shape.push_back(input[axis]);
      }
    }
    return shape;
  }
};

class Unsqueeze final : public Reshaping {
  std::optional<Dims> infer_shape(const Inference& rule) const override {
    const std::optional<Contents> axes = rule.numbers(1);
    if (!rule.has_ranks() || !axes) {
      return std::nullopt;
    }

    const Dim* next = rule.shape(0).begin();
    Dims shape;
    for (const bool is_new : mark_axes(*axes, rule.shape(0).size() + axes->size())) {
      shape.push_back(is_new ? 1 : *next++);
    }
    return shape;
  }
};

template <class T>
void expand_with_axes(Expansion& node) {
  node.keep_as<T>({node.input(0), node.input_or_attribute(1, "axes")});
}

}  // namespace

void register_squeeze(Registrar& registrar) {
  registrar.with_strings().add_expansion("Squeeze", 1, &expand_with_axes<Squeeze>);
  registrar.with_strings().add_expansion("Unsqueeze", 1, &expand_with_axes<Unsqueeze>);
}

}  // namespace headrace
