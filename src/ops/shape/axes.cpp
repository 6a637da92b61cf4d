#include "ops/shape/axes.h"

#include "base/splice.h"
#include "lowering/emit/conversion.h"
#include "ops/shape/reshaping.h"

namespace headrace {
namespace {

class ExpectShape final : public Operation {
 public:
  static constexpr std::string_view type_name = "ExpectShape";

  explicit ExpectShape(std::string_view what) : what_(what) {}

  auto identity() const { return std::tie(what_); }

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    rule.set_type(rule.dtype(0));
    const std::optional<Contents> sizes = rule.contents(1);
    if (!sizes) {
      return;
    }

    const Contents& expected = *sizes;
    rule.set_rank(expected.size());

    Dims shape = rule.input(0).shape.value_or(*rule.output().shape);
    require_rank(shape, expected.size(), what_);

    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (expected[axis] != any_size && surely_differ(shape[axis], expected[axis])) {
        fail<InputError>("axis {} of {} must have the size {}, but the shape is {}", axis, what_,
                         expected[axis].value(), to_string(shape));
      }
      if (expected[axis].is_non_negative() && !shape[axis].is_number()) {
        shape[axis] = expected[axis];
      }
    }

    rule.set_shape(shape);
    rule.mark_view();
    rule.mark_moved(0);
    if (rule.has_ranks()) {
      rule.link_broadcast_axes(0);
    }
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.set_view(node.input(0), node.input(0).layout);
  }

 private:
  std::string what_;
};

class SplitAxis final : public Reshaping {
 public:
  static constexpr std::string_view type_name = "SplitAxis";

  explicit SplitAxis(std::int64_t axis) : axis_(axis) {}

  auto identity() const { return std::tie(axis_); }

 private:
  std::optional<Dims> infer_shape(const Inference& rule) const override {
    if (!rule.has_ranks()) {
      return std::nullopt;
    }

    const Dims& input = rule.shape(0);
    const std::size_t split = resolve_axis(axis_, input.size());
    const Dim parts = rule.scalar(1);
    const bool is_none = parts.is_number() && parts.value() <= 0;
    if (is_none || surely_differ(floor_divide(input[split], parts) * parts, input[split])) {
      fail<InputError>("axis {} of the shape {} cannot be cut into {} equal parts", split,
                       to_string(input), to_string(parts));
    }

    return spliced(input, split, 1, {parts, floor_divide(input[split], parts)});
  }

  std::int64_t axis_;
};

class MergeAxes final : public Reshaping {
 public:
  static constexpr std::string_view type_name = "MergeAxes";

  explicit MergeAxes(std::int64_t axis) : axis_(axis) {}

  auto identity() const { return std::tie(axis_); }

 private:
  std::optional<Dims> infer_shape(const Inference& rule) const override {
    if (!rule.has_ranks()) {
      return std::nullopt;
    }

    const Dims& input = rule.shape(0);
    const std::size_t second = resolve_axis(axis_ + 1, input.size());

    const std::size_t first = resolve_axis(axis_, input.size());
    return spliced(input, first, 2, {input[first] * input[second]});
  }

  std::int64_t axis_;
};

class WithShape final : public Reshaping {
 public:
  static constexpr std::string_view type_name = "Reshape";

 private:
  std::optional<Dims> infer_shape(const Inference& rule) const override {
    const Contents sizes = rule.contents(1).value();
    require_equal(product(rule.shape(0)), product(sizes), "the numbers of elements");
    return Dims(sizes.begin(), sizes.end());
  }
};

class ExpectEqualSizes final : public Operation {
 public:
  static constexpr std::string_view type_name = "ExpectEqualSizes";

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    const Contents sizes = rule.contents(1).value();
    if (surely_differ(sizes[0], sizes[1])) {
      fail<InputError>(
          "it takes {} for the size of an axis that has {}. Sizes that an attention model "
          "broadcasts together must be equal here, unless it is loaded without optimization",
          sizes[0].value(), sizes[1].value());
    }

    rule.set_type(rule.dtype(0));
    rule.set_shape(rule.shape(0));
    rule.mark_view();
    rule.link_broadcast_axes(0);
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.set_view(node.input(0), node.input(0).layout);
  }
};

}  // namespace

Term size_list(Expansion& node, const std::vector<AxisSize>& sizes) {
  std::vector<Term> pieces;
  Integers numbers;

  for (const AxisSize& size : sizes) {
    if (const auto* number = std::get_if<std::int64_t>(&size)) {
      numbers.push_back(*number);
      pieces.emplace_back(node, node.integers({*number}));
    } else {
      pieces.emplace_back(node, std::get<Value*>(size));
    }
  }
  return numbers.size() == sizes.size() ? Term(node, node.integers(numbers))
                                        : join_along(0, pieces);
}

Term size_along(const Term& term, std::int64_t axis) {
  if (const std::optional<Dims>& shape = term.facts().shape) {
    const Dim size = (*shape)[resolve_axis(axis, shape->size())];
    if (size.is_number()) {
      return size_list(term.node(), {size.value()});
    }
  }
  return take_along(term.apply("Shape"), 0, term.node().integers({axis}));
}

Term count_to(const Term& length) {
  return length.like(0).apply("Range", {reshaped(length, {}), length.like(1)});
}

Term axes_from(const Term& term, std::int64_t first) {
  const Term zero = reshaped(size_list(term.node(), {0}), {});
  const Term end = first < 0 ? zero.like(0) : term.apply("Shape").apply("Size");
  return end.like(static_cast<double>(first)).apply("Range", {end, end.like(1)});
}

Term expect_shape(const Term& term, std::string_view what, const std::vector<AxisSize>& sizes) {
  Expansion& node = term.node();
  return {node, node.apply(ExpectShape(what), {term, size_list(node, sizes)})};
}

bool is_expect_shape(const Node& node) {
  return node.as<ExpectShape>() != nullptr;
}

Term split_axis(const Term& term, std::int64_t axis, const AxisSize& parts) {
  Expansion& node = term.node();
  return {node, node.apply(SplitAxis(axis), {term, size_list(node, {parts})})};
}

Term merge_axes(const Term& term, std::int64_t axis) {
  return {term.node(), term.node().apply(MergeAxes(axis), {term})};
}

Term with_shape(const Term& term, Value* sizes) {
  return {term.node(), term.node().apply(WithShape(), {term, sizes})};
}

const Operator* with_shape_operator(Graph& graph) {
  return graph.intern(WithShape());
}

Term expect_equal_sizes(const Term& term, Value* sizes) {
  return {term.node(), term.node().apply(ExpectEqualSizes(), {term, sizes})};
}

Term reshaped(const Term& term, const Integers& shape) {
  return term.apply("Reshape", {term.node().integers(shape)});
}

Term slice_axis(const Term& term, std::int64_t axis, const AxisSize& first, const AxisSize& end) {
  Expansion& node = term.node();
  return term.apply("Slice",
                    {size_list(node, {first}), size_list(node, {end}), node.integers({axis})});
}

Term insert_axes(const Term& term, const Integers& axes) {
  return term.apply("Unsqueeze", {term.node().integers(axes)});
}

Term permute_axes(const Term& term, const Integers& order) {
  return term.apply("Transpose", {}, {{"perm", order}});
}

Term reverse_axis(const Term& term, std::int64_t axis) {
  const auto list = [&](std::int64_t number) { return term.node().integers({number}); };
  return term.apply("Slice", {list(-1), list(INT64_MIN), list(axis), list(-1)});
}

Term repeat_to(const Term& term, const std::vector<AxisSize>& sizes) {
  return term.apply("Expand", {size_list(term.node(), sizes)});
}

Term toeplitz(const Term& values, const AxisSize& rows, const AxisSize& columns) {
  Expansion& node = values.node();
  const Attributes none;
  const Definition view{.domain = "headrace", .type = "AsStrided", .opset = 1, .attributes = none};
  const std::vector<Value*> inputs = {values, size_list(node, {rows, columns}),
                                      node.integers({-1, 1}), size_list(node, {rows})};
  return {node, node.apply(view, inputs).front()};
}

Term join_along(std::int64_t axis, const std::vector<Term>& pieces) {
  if (pieces.size() == 1) {
    return pieces.front();
  }
  return pieces.front().apply("Concat", {pieces.begin() + 1, pieces.end()}, {{"axis", axis}});
}

Term take_along(const Term& term, std::int64_t axis, Value* indices) {
  return term.apply("Gather", {indices}, {{"axis", axis}});
}

}  // namespace headrace
