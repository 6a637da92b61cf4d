#include "ops/registrar.h"

namespace headrace {
namespace {

/// The indices that a slice takes along one axis.
struct Stretch {
  std::int64_t start = 0;
  std::int64_t step = 1;
  std::int64_t count = 0;
};

/// Any of the three may be at an end of int64.
Stretch resolve(std::int64_t size, std::int64_t start, std::int64_t end, std::int64_t step) {
  if (size == 0) {
    return {};
  }

  const bool is_forward = step > 0;
  const std::int64_t last = is_forward ? size : size - 1;
  start = std::clamp<std::int64_t>(start < 0 ? start + size : start, 0, last);
  end = std::clamp<std::int64_t>(end < 0 ? end + size : end, is_forward ? 0 : -1, last);
  step = std::clamp(step, -size, size);

  const std::int64_t distance = is_forward ? end - start : start - end;
  return distance <= 0 ? Stretch() : Stretch{start, step, (distance - 1) / std::abs(step) + 1};
}

Layout sliced(const Layout& input, const PerAxis<Stretch>& stretches) {
  const auto element_bytes = static_cast<std::int64_t>(size_of(input.dtype));

  Layout view = input;
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    view.byte_offset += stretches[axis].start * view.strides[axis] * element_bytes;
    view.strides[axis] *= stretches[axis].step;
    view.shape[axis] = stretches[axis].count;
  }
  return view;
}

class Slice final : public Operation {
 public:
  bool reads_elements(std::size_t input) const override { return input > 0; }

  void infer(Inference& rule) const override {
    rule.set_type(rule.dtype(0));
    rule.mark_view();
    rule.mark_moved(0);
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape = rule.shape(0);
    const std::optional<PerAxis<Bounds>> bounds = read_bounds(rule);
    if (!bounds) {
      rule.set_rank(shape.size());
      return;
    }

    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (takes_all(shape[axis], (*bounds)[axis])) {
        rule.link_axis(0, axis, axis);
      } else {
        const std::optional<Stretch> taken = stretch(shape[axis], (*bounds)[axis]);
        shape[axis] = taken ? taken->count : Dim::unknown();
      }
    }
    rule.set_shape(shape);
  }

  std::optional<Contents> infer_contents(const Inference& rule) const override {
    const std::optional<Contents> input = rule.contents(0);
    const std::optional<PerAxis<Bounds>> bounds = read_bounds(rule);
    if (!input || !bounds || bounds->size() != 1) {
      return std::nullopt;
    }

    const Stretch taken = stretch(std::ssize(*input), bounds->back()).value();
    Contents result;
    for (std::int64_t index = 0; index < taken.count; ++index) {
      result.push_back((*input)[taken.start + index * taken.step]);
    }
    return result;
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const TensorHandle& input = node.input(0);
    const auto stretches = node.evaluate<&Slice::stretches>("slice_bounds");
    node.set_view(input, emit.apply<&sliced>("slice", input.layout, stretches));
  }

 private:
  static constexpr std::int64_t no_end = std::numeric_limits<std::int64_t>::max();

  struct Bounds {
    Dim start = 0;
    Dim end = no_end;
    Dim step = 1;
  };

  static bool takes_all(const Dim& size, const Bounds& bounds) {
    return bounds.start == 0 && bounds.step == 1 && (bounds.end == no_end || bounds.end == size);
  }

  static std::optional<Stretch> stretch(const Dim& size, const Bounds& bounds) {
    if (!are_numbers(Dims{size, bounds.start, bounds.end, bounds.step})) {
      return std::nullopt;
    }
    return resolve(size.value(), bounds.start.value(), bounds.end.value(), bounds.step.value());
  }

  /// One per axis of the input, if it is known which axes are sliced.
  static std::optional<PerAxis<Bounds>> read_bounds(const Inference& rule) {
    const std::optional<Contents> starts = rule.contents(1);
    const std::optional<Contents> ends = rule.contents(2);
    if (!starts || !ends) {
      return std::nullopt;
    }

    Contents leading_axes;
    while (leading_axes.size() < starts->size()) {
      leading_axes.emplace_back(std::ssize(leading_axes));
    }

    const auto axes = rule.has_input(3) ? rule.numbers(3) : leading_axes;
    const auto steps = rule.has_input(4) ? rule.contents(4) : Contents(starts->size(), 1);
    if (!axes || !steps) {
      return std::nullopt;
    }

    for (const Contents* list : {&*ends, &*axes, &*steps}) {
      require_equal(std::ssize(*starts), std::ssize(*list),
                    "the numbers of bounds, axes and steps");
    }
    if (std::ranges::contains(*steps, Dim(0))) {
      fail<InputError>("a slice's step cannot be 0");
    }

    const std::size_t rank = rule.shape(0).size();
    mark_axes(*axes, rank);

    PerAxis<Bounds> bounds;
    bounds.resize(rank);
    for (std::size_t index = 0; index < axes->size(); ++index) {
      bounds[resolve_axis((*axes)[index].value(), rank)] = {(*starts)[index], (*ends)[index],
                                                            (*steps)[index]};
    }
    return bounds;
  }

  PerAxis<Stretch> stretches(const Inference& rule) const {
    PerAxis<Stretch> result;
    const PerAxis<Bounds> bounds = read_bounds(rule).value();
    for (std::size_t axis = 0; axis < bounds.size(); ++axis) {
      result.push_back(stretch(rule.shape(0)[axis], bounds[axis]).value());
    }
    return result;
  }
};

void expand_slice(Expansion& node) {
  node.keep_as<Slice>({node.input(0), node.input_or_attribute(1, "starts"),
                       node.input_or_attribute(2, "ends"), node.input_or_attribute(3, "axes"),
                       node.optional_input(4)});
}

}  // namespace

void register_slice(Registrar& registrar) {
  registrar.with_strings().add_expansion("Slice", 1, &expand_slice);
}

}  // namespace headrace
