#include "ops/registrar.h"
#include "ops/shape/reshaping.h"

namespace headrace {
namespace {

/// Whether the sizes before the target's -1, and those after it, only merge or split the input's
/// first and last axes.
bool only_regroups(const Dims& target, const Dims& input) {
  const auto open = static_cast<std::size_t>(std::ranges::find(target, Dim(-1)) - target.begin());
  if (open == target.size()) {
    return true;
  }

  const Dim before = product(axes_of(target, 0, open));
  const Dim after = product(axes_of(target, open + 1, target.size()));
  bool has_before = before.is_number();
  bool has_after = after.is_number();

  for (std::size_t cut = 0; cut <= input.size(); ++cut) {
    has_before = has_before || before == product(axes_of(input, 0, cut));
    has_after = has_after || after == product(axes_of(input, cut, input.size()));
  }
  return has_before && has_after;
}

/// Whether a size that shape arithmetic computes can stand for itself, although at a call where it
/// is zero ONNX reads it as "keep the input's". Otherwise nothing is known of that axis at load.
///
/// It can if the input's size is then zero too. It also can if the input is then empty, and the
/// target is a regrouping of its axes: fusions need those sizes, and ONNX's reading of such a call
/// is an error, or a shape that the model's author cannot have meant.
bool stands_for_itself(const Dims& target, std::size_t axis, const std::optional<Dims>& input) {
  const Dim& size = target[axis];
  if (!input) {
    return (size - 1).is_non_negative();
  }

  const auto is_zero_with = [&](const Dim& other) { return zero_implies_zero(size, other); };
  if (axis >= input->size() || is_zero_with((*input)[axis])) {
    return true;
  }
  return (is_zero_with(product(*input)) || std::ranges::any_of(*input, is_zero_with)) &&
         only_regroups(target, *input);
}

/// For the sizes that were taken at their word.
void require_one_reading(const PerAxis<bool>& is_computed, const Integers& target,
                         const Layout& input) {
  for (std::size_t axis = 0; axis < std::min(is_computed.size(), input.rank()); ++axis) {
    if (is_computed[axis] && target[axis] == 0 && input.shape[axis] != 0) {
      fail<InputError>(
          "the empty shape {} cannot be reshaped with a 0 at axis {}, which would stand for {}",
          to_string(input.shape), axis, input.shape[axis]);
    }
  }
}

class Reshape final : public Reshaping {
 public:
  explicit Reshape(const Definition& definition) : allows_zero_(definition.flag("allowzero")) {}

  void convert(Conversion& node, Emitter& emit) const override {
    const std::optional<Dims>& input = node.node().inputs[0]->facts.shape;
    const Contents contents = node.node().inputs[1]->facts.contents.value_or(Contents());
    const Dims target(contents.begin(), contents.end());

    PerAxis<bool> is_computed;
    for (std::size_t axis = 0; input && axis < std::min(target.size(), input->size()); ++axis) {
      is_computed.push_back(!target[axis].is_number() && stands_for_itself(target, axis, input) &&
                            !zero_implies_zero(target[axis], (*input)[axis]));
    }

    if (!allows_zero_ && std::ranges::contains(is_computed, true)) {
      emit.check<&require_one_reading>("check_zero_size", emit.constant(is_computed),
                                       emit.integers(node.input(1)), node.input(0).shape);
    }
    Reshaping::convert(node, emit);
  }

 private:
  std::optional<Dims> infer_shape(const Inference& rule) const override {
    rule.require_type(1, {DataType::int64});
    const std::optional<Contents> contents = rule.contents(1);
    if (!contents) {
      return std::nullopt;
    }

    const Dims target(contents->begin(), contents->end());
    const std::optional<Dims>& input = rule.input(0).shape;
    const auto refuse = [&] {
      fail<InputError>("the shape {} cannot be reshaped to {}",
                       input ? to_string(*input) : "of the input", to_string(target));
    };

    Dims shape = target;
    std::optional<std::size_t> open_axis;

    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      Dim& size = shape[axis];
      if (size == -1 && !open_axis) {
        open_axis = axis;
        size = 1;
      } else if (size == 0 && !allows_zero_) {
        if (input && axis >= input->size()) {
          refuse();
        }
        size = input ? (*input)[axis] : Dim::unknown();
      } else if (size.is_number() && size.value() < 0) {
        refuse();
      } else if (!size.is_non_negative() ||
                 !(size.is_number() || allows_zero_ || stands_for_itself(target, axis, input))) {
        size = Dim::unknown();
      }
    }

    const Dim count = input ? product(*input) : Dim::unknown();
    if (open_axis) {
      if (product(shape) == 0) {
        refuse();
      }
      shape[*open_axis] = floor_divide(count, product(shape));
    }
    if (surely_differ(count, product(shape))) {
      refuse();
    }
    return shape;
  }

  bool allows_zero_;
};

class Flatten final : public Reshaping {
 public:
  explicit Flatten(const Definition& definition) : axis_(definition.integer("axis", 1)) {}

 private:
  std::optional<Dims> infer_shape(const Inference& rule) const override {
    if (!rule.has_ranks()) {
      return Dims{Dim::unknown(), Dim::unknown()};
    }

    const Dims& input = rule.shape(0);
    const bool is_end = axis_ == std::ssize(input);
    return flattened(input, is_end ? input.size() : resolve_axis(axis_, input.size()));
  }

  std::int64_t axis_;
};

}  // namespace

void register_reshape(Registrar& registrar) {
  registrar.with_strings().add<Reshape>("Reshape", 5);
  registrar.with_strings().add<Flatten>("Flatten", 1);
}

}  // namespace headrace
