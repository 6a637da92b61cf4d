#include "base/elements.h"
#include "ops/image/stencil.h"
#include "ops/neural/channels.h"
#include "ops/neural/window.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

struct DeformedWindowParameters {
  Window window;

  /// The channels of a group share their offsets.
  std::int64_t groups = 1;
};

/// Inputs, dense: the images; the offsets [batch, groups * taps * rank, positions...]; optionally
/// the mask [batch, groups * taps, positions...].
class DeformedWindowsKernel {
 public:
  DeformedWindowsKernel(const DeformedWindowParameters& parameters, const Operands& operands)
      : window_(parameters.window),
        groups_(operands.input(0).shape[0] * parameters.groups),
        channels_(operands.input(0).shape[1] / parameters.groups),
        taps_(sizes_of(window_, &WindowAxis::taps)),
        positions_(sizes_of(window_, &WindowAxis::output)) {}

  void launch(const Launch& launch) const {
    for (std::int64_t group = 0; group < groups_; ++group) {
      std::int64_t number = 0;
      for_each_index(taps_, [&](const Shape& tap) { sample_tap(launch, group, tap, number++); });
    }
  }

 private:
  void sample_tap(const Launch& launch, std::int64_t group, const Shape& tap,
                  std::int64_t number) const {
    const std::int64_t plane_size = element_count(sizes_of(window_, &WindowAxis::input));
    const std::int64_t taps = element_count(taps_);
    const std::int64_t positions = element_count(positions_);
    const std::int64_t row = group * taps + number;

    const float* offsets = launch.input<float>(1) + row * std::ssize(window_) * positions;
    std::int64_t column = 0;

    for_each_index(positions_, [&](const Shape& position) {
      Stencil stencil;
      for (std::size_t axis = 0; axis < window_.size(); ++axis) {
        const auto place = static_cast<float>(window_[axis].locate(position[axis], tap[axis]));
        stencil.add_linear_axis(place + offsets[axis * positions + column], window_[axis].input);
      }

      const auto* mask = launch.optional_input<float>(2);
      const float gain = mask != nullptr ? mask[row * positions + column] : 1;
      for (std::int64_t plane = group * channels_; plane < (group + 1) * channels_; ++plane) {
        launch.output<float>()[(plane * taps + number) * positions + column] =
            gain * stencil.apply(launch.input<float>(0) + plane * plane_size);
      }
      ++column;
    });
  }

  Window window_;

  /// Counted through the batch.
  std::int64_t groups_;

  /// Of one group.
  std::int64_t channels_;

  Shape taps_;
  Shape positions_;
};

/// What each tap of a deformed window reads, as [batch, channels * taps, positions...].
/// Inputs: the images, the weights for their shape, the offsets, and optionally the mask.
class DeformedWindows final : public Operation {
 public:
  static constexpr std::string_view type_name = "DeformedWindows";

  explicit DeformedWindows(const Definition& definition)
      : geometry_(definition), groups_(parse_groups(definition, "offset_group")) {}

  auto identity() const { return std::tie(geometry_, groups_); }

  void infer(Inference& rule) const override {
    rule.require_float32(0);
    rule.require_same_type(0, 2);
    if (rule.has_input(3)) {
      rule.require_same_type(0, 3);
    }

    rule.set_type(DataType::float32);
    if (!rule.has_ranks()) {
      return;
    }

    const Dims& input = rule.shape(0);
    const Dims taps = spatial_sizes(rule.shape(1));
    const Dims sizes = geometry_.output_sizes(spatial_sizes(input), taps);
    require_window_rank(sizes);
    require_equal(input[1], floor_divide(input[1], groups_) * groups_,
                  "the channels and those in whole offset groups");

    const auto require_rows = [&](std::size_t index, const Dim& rows, std::string_view name) {
      const Dims expected = with_spatial_sizes(input[0], rows, sizes);
      if (!std::ranges::equal(rule.shape(index), expected, std::not_fn(&surely_differ))) {
        fail<InputError>("{} must have the shape {}, but has {}", name, to_string(expected),
                         to_string(rule.shape(index)));
      }
      rule.link_axis(index, 0, 0);
    };
    require_rows(2, product(taps) * groups_ * std::ssize(taps), "the offset");
    if (rule.has_input(3)) {
      require_rows(3, product(taps) * groups_, "the mask");
    }

    rule.set_shape(with_spatial_sizes(input[0], input[1] * product(taps), sizes));
    rule.link_axis(0, 0, 0);
  }

  void convert(Conversion& node, Emitter& emit) const override {
    std::vector<TensorHandle> operands = node.dense_inputs(2);
    operands.insert(operands.begin(), emit.dense(node.input(0)));
    node.set_outputs(emit.launch_on_host<DeformedWindowsKernel>(
        "deformed_windows", node.evaluate<&DeformedWindows::parameters>("window"), operands,
        node.output_shapes()));
  }

 private:
  DeformedWindowParameters parameters(const Inference& rule) const {
    return {geometry_.resolve(spatial_sizes(rule.shape(0)), spatial_sizes(rule.shape(1))), groups_};
  }

  WindowGeometry geometry_;
  std::int64_t groups_;
};

/// Once the taps are channels, what is left is a convolution with a single tap.
void expand_deformable_convolution(Expansion& node) {
  Value* weights = node.input(1);
  Value* windows = node.apply(DeformedWindows(node.definition()),
                              {node.input(0), weights, node.input(2), node.optional_input(4)});

  Value* filters =
      node.apply("Unsqueeze", {node.apply("Flatten", {weights}), spatial_axes(node, weights)});
  node.set_output(node.apply("Conv", {windows, filters, node.optional_input(3)},
                             {{"group", parse_groups(node.definition())}}));
}

}  // namespace

void register_deformable_convolution(Registrar& registrar) {
  registrar.add_expansion("DeformConv", 19, &expand_deformable_convolution);
}

}  // namespace headrace
