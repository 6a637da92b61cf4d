#include <cmath>
#include <numeric>

#include "base/data_types.h"
#include "base/elements.h"
#include "lowering/emit/channels_last.h"
#include "ops/image/resize_filter.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// The tables hold 32-bit indices.
constexpr std::int64_t largest_size = std::numeric_limits<std::int32_t>::max();

enum Input : std::uint8_t { data, fill, region, scales, sizes };

/// An empty list stands for one that is left out.
bool is_given(const Inference& rule, Input input) {
  return rule.has_input(input) && product(rule.shape(input)) != 0;
}

std::vector<double> read_list(const Inference& rule, Input input, std::size_t count,
                              std::string_view name) {
  std::vector<double> numbers = read_numbers(rule.input(input).elements);
  if (numbers.size() != count) {
    fail<InputError>("'{}' must have {} elements, but has {}", name, count, numbers.size());
  }
  return numbers;
}

Dim scaled(const Dim& size, float scale) {
  if (!(scale > 0 && scale < static_cast<float>(largest_size))) {
    fail<InputError>("a scale must be positive and below 2^31, but is {}", scale);
  }
  if (scale == std::floor(scale)) {
    return size * static_cast<std::int64_t>(scale);
  }
  if (!size.is_number()) {
    return Dim::unknown();
  }

  // In float32, so that 0.7 of 10 is 7.
  const float length = scale * static_cast<float>(size.value());
  return static_cast<std::int64_t>(std::min(length, 0x1p62F));
}

// The kernel writes densely, so it gets its operands with their axes in the order of the result's.

Layout in_order_of(const Layout& layout, const Layout& result) {
  return is_stored_as_nhwc(result) ? channels_last(layout) : layout;
}

ResampleParameters axes_in_order_of(ResampleParameters parameters, const Layout& result) {
  if (is_stored_as_nhwc(result)) {
    std::rotate(parameters.axes.begin() + 1, parameters.axes.begin() + 2, parameters.axes.end());
    parameters.has_nhwc = parameters.axes.back().taps == 0;
  }
  return parameters;
}

/// The order of the resampled axes is that of an interpolation's sums, and so must not follow the
/// strides.
Layout unless_channels_are_mixed(const Layout& wanted, const Layout& shape,
                                 const ResampleParameters& parameters) {
  return is_stored_as_nhwc(wanted) && parameters.axes[channel_axis].taps > 0 ? shape : wanted;
}

/// The inputs are those of `Input`, whatever the opset.
class Resize final : public Operation {
 public:
  static constexpr std::string_view type_name = "Resize";

  explicit Resize(const Definition& definition)
      : filter_(definition),
        axes_(definition.integers("axes")),
        aspect_(static_cast<Aspect>(definition.choice("keep_aspect_ratio_policy",
                                                      {"stretch", "not_larger", "not_smaller"}))) {}

  auto identity() const { return std::tuple_cat(filter_.identity(), std::tie(axes_, aspect_)); }

  bool reads_elements(std::size_t input) const override { return input >= region; }

  void infer(Inference& rule) const override {
    if (filter_.interpolates()) {
      rule.require_float32(data);
    } else {
      rule.mark_moved(data);
      rule.mark_moved(fill);
    }
    rule.set_type(rule.dtype(data));
    if (!rule.has_ranks()) {
      return;
    }

    const Dims shape = output_shape(rule);
    rule.set_shape(shape);

    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == rule.shape(data)[axis] && !may_shift(rule, axis)) {
        rule.link_axis(data, axis, axis);
      } else if (axis == row_axis) {
        rule.link({data, axis, axis, AxisLink::Kind::halo, filter_.interpolates() ? 2 : 0});
      }
    }
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const Handle<Layout> shape = node.output_shape();
    auto parameters = node.evaluate_with_halo<&Resize::tables>("resize_tables");
    TensorHandle input = node.input(data);

    // A graph's output ends up dense, and the input is usually the smaller one to transpose.
    Handle<Layout> layout =
        node.node().output()->is_output ? shape : layout_like(emit, shape, {&input, 1});
    Handle<Layout> written = shape;

    if (layout != shape) {
      layout = emit.apply<&unless_channels_are_mixed>("resize_layout", layout, shape, parameters);
      parameters = emit.apply<&axes_in_order_of>("in_order", parameters, layout);
      input = emit.view(input, emit.apply<&in_order_of>("in_order", input.layout, layout));
      written = emit.apply<&in_order_of>("in_order", layout, layout);
    }

    const std::vector<TensorHandle> outputs =
        emit.launch(emit.kernel_for(resample_primitive), parameters.id,
                    {emit.with_dense_rows(input), node.input(fill)}, {{shape, written}});
    node.set_output({shape, layout, outputs.front().data});
  }

 private:
  enum class Aspect : std::uint8_t { stretch, not_larger, not_smaller };

  /// The axes that the lists speak of, in their order.
  Shape listed_axes(const Inference& rule) const {
    const std::size_t rank = rule.shape(data).size();
    Shape axes;
    if (!axes_) {
      axes.resize(rank);
      std::ranges::iota(axes, 0);
      return axes;
    }

    mark_axes(Contents(axes_->begin(), axes_->end()), rank);
    for (const std::int64_t axis : *axes_) {
      axes.push_back(static_cast<std::int64_t>(resolve_axis(axis, rank)));
    }
    return axes;
  }

  /// Whether an axis could be resampled even if it keeps its size, as under a scale of 1.01.
  bool may_shift(const Inference& rule, std::size_t axis) const {
    const Shape axes = listed_axes(rule);
    const auto* listed = std::ranges::find(axes, static_cast<std::int64_t>(axis));
    if (listed == axes.end()) {
      return false;
    }
    if (filter_.crops() || aspect_ != Aspect::stretch) {
      return true;
    }
    return is_given(rule, scales) &&
           (!rule.input(scales).elements ||
            read_list(rule, scales, axes.size(), "scales")[listed - axes.begin()] != 1);
  }

  Dims output_shape(const Inference& rule) const {
    const Shape axes = listed_axes(rule);
    const Dims listed = listed_sizes(rule, axes);

    Dims shape = rule.shape(data);
    for (std::size_t index = 0; index < axes.size(); ++index) {
      const Dim& size = listed[index];
      if (size.is_number() && (size.value() < 0 || (size != 0 && shape[axes[index]] == 0))) {
        fail<InputError>("the shape {} cannot be resized to the sizes {}",
                         to_string(rule.shape(data)), to_string(listed));
      }
      shape[axes[index]] = size;
    }
    return shape;
  }

  Dims listed_sizes(const Inference& rule, const Shape& axes) const {
    const Dims& input = rule.shape(data);
    Dims listed;
    listed.resize(axes.size(), Dim::unknown());

    const auto is_open = [&](Input list) {
      return rule.has_input(list) && !rule.input(list).has_fixed_shape();
    };
    if (is_open(scales) || is_open(sizes)) {
      return listed;
    }
    if (is_given(rule, scales) == is_given(rule, sizes)) {
      fail<InputError>("exactly one of 'scales' and 'sizes' must be given");
    }

    if (is_given(rule, scales)) {
      if (rule.input(scales).elements) {
        const std::vector<double> factors = read_list(rule, scales, axes.size(), "scales");
        for (std::size_t index = 0; index < axes.size(); ++index) {
          listed[index] = scaled(input[axes[index]], static_cast<float>(factors[index]));
        }
      }
      return listed;
    }

    require_equal(product(rule.shape(sizes)), std::ssize(axes), "the counts of sizes and of axes");
    const Contents wanted = rule.contents(sizes).value();
    if (aspect_ == Aspect::stretch) {
      return {wanted.begin(), wanted.end()};
    }

    if (are_numbers(wanted) && are_numbers(input)) {
      const float scale = common_scale(rule, axes);
      for (std::size_t index = 0; index < axes.size(); ++index) {
        listed[index] = std::llround(scale * static_cast<float>(input[axes[index]].value()));
      }
    }
    return listed;
  }

  /// The one scale of all listed axes, when the aspect ratio is kept.
  float common_scale(const Inference& rule, const Shape& axes) const {
    const Contents wanted = rule.contents(sizes).value();
    std::vector<float> ratios;

    for (std::size_t index = 0; index < axes.size(); ++index) {
      if (const std::int64_t size = rule.shape(data)[axes[index]].value(); size > 0) {
        ratios.push_back(static_cast<float>(wanted[index].value()) / static_cast<float>(size));
      }
    }
    if (ratios.empty()) {
      return 1;
    }
    return aspect_ == Aspect::not_larger ? std::ranges::min(ratios) : std::ranges::max(ratios);
  }

  ResampleParameters tables(const Inference& rule) const {
    const Shape input = to_shape(rule.shape(data));
    const Shape output = to_shape(rule.output().shape.value());
    const Shape axes = listed_axes(rule);

    ResampleParameters parameters{std::vector<ResampleAxis>(input.size()), filter_.interpolates()};
    check_sizes(output);
    if (element_count(output) == 0) {
      return parameters;
    }

    for (std::size_t index = 0; index < axes.size(); ++index) {
      AxisResize axis{.input = input[axes[index]], .output = output[axes[index]]};
      if (std::max(axis.input, axis.output) > largest_size) {
        fail<UnsupportedError>("an axis longer than {} cannot be resized", largest_size);
      }

      if (is_given(rule, scales)) {
        axis.scale = static_cast<float>(read_list(rule, scales, axes.size(), "scales")[index]);
        axis.length = axis.scale * static_cast<float>(axis.input);
      } else if (aspect_ == Aspect::stretch) {
        axis.length = static_cast<float>(axis.output);
        axis.scale = axis.length / static_cast<float>(axis.input);
      } else {
        axis.scale = common_scale(rule, axes);
        axis.length = axis.scale * static_cast<float>(axis.input);
      }

      if (is_given(rule, region)) {
        const std::vector<double> bounds = read_list(rule, region, 2 * axes.size(), "roi");
        axis.start = static_cast<float>(bounds[index]);
        axis.end = static_cast<float>(bounds[axes.size() + index]);
      }
      parameters.axes[axes[index]] = filter_.tabulate(axis);
    }

    // A picture whose own last axis is its channels. With axis 1 resampled, it is stored densely.
    parameters.has_nhwc = input.size() > 3 && parameters.axes[channel_axis].taps > 0 &&
                          parameters.axes.back().taps == 0;
    return parameters;
  }

  ResizeFilter filter_;
  std::optional<Integers> axes_;
  Aspect aspect_;
};

/// The region, the scales and the sizes.
std::array<Value*, 3> lists_of(Expansion& node, const ResizeFilter& filter) {
  const Definition& definition = node.definition();
  if (definition.opset >= 11) {
    return {filter.crops() ? node.optional_input(1) : nullptr, node.optional_input(2),
            node.optional_input(3)};
  }
  if (definition.opset >= 9) {
    return {nullptr, node.input(1), nullptr};
  }

  const auto factors = definition.required<std::vector<float>>("scales");
  return {nullptr, node.constant(Tensor::from(factors, {std::ssize(factors)})), nullptr};
}

void expand_resize(Expansion& node) {
  const ResizeFilter filter(node.definition());
  const DataType dtype = node.input(0)->facts.dtype;

  // float32 holds any byte exactly.
  const bool is_widened = filter.interpolates() && is_integer(dtype) && size_of(dtype) == 1;
  Value* input = cast(node, node.input(0), is_widened ? DataType::float32 : dtype);
  Value* outside = node.constant(
      make_scalar(DataType::float32, node.definition().number("extrapolation_value", 0)));

  const auto [bounds, factors, wanted] = lists_of(node, filter);
  Value* result =
      node.apply(Resize(node.definition()),
                 {input, cast(node, outside, input->facts.dtype), bounds, factors, wanted});
  node.set_output(is_widened ? cast(node, apply(node, Function::round, {result}), dtype) : result);
}

}  // namespace

void register_resize(Registrar& registrar) {
  registrar.add_expansion("Resize", 10, &expand_resize);
  registrar.add_expansion("Upsample", 7, &expand_resize);
}

}  // namespace headrace
