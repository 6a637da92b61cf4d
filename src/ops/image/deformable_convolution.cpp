#include "base/elements.h"
#include "ops/host_operation.h"
#include "ops/image/stencil.h"
#include "ops/neural/channels.h"
#include "ops/neural/window.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"
#include "platform/wide_vectors.h"

namespace headrace {
namespace {

/// What each tap of a deformed window reads, as [batch, channels * taps, positions...].
/// Inputs: the images; the window's sizes; the offsets [batch, groups * taps * rank, positions...];
/// optionally the mask [batch, groups * taps, positions...].
class DeformedWindows final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "DeformedWindows";

  explicit DeformedWindows(const Definition& definition)
      : geometry_(definition), groups_(parse_groups(definition, "offset_group")) {}

  auto identity() const { return std::tie(geometry_, groups_); }

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    rule.require_float32(0);
    rule.require_same_type(0, 2);
    if (rule.has_input(3)) {
      rule.require_same_type(0, 3);
    }

    rule.set_type(DataType::float32);
    const std::optional<Contents> window = rule.contents(1);
    if (!rule.has_ranks() || !window) {
      return;
    }

    const Dims& input = rule.shape(0);
    const Dims taps(window->begin(), window->end());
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

 private:
  std::string_view kernel_name() const override { return "deformed_windows"; }

  void compute(const HostLaunch& launch) const override {
    const Shape& input = launch.input_layout(0).shape;
    const Shape taps = launch.integers(1);
    const Window window = geometry_.resolve(spatial_sizes(to_dims(input)), to_dims(taps));

    const std::int64_t positions = element_count(sizes_of(window, &WindowAxis::output));
    const std::int64_t blocks = input[1] == 0 ? 0 : divide_up(positions, LinearStencil::block_size);
    const double cycles = work_of(LinearStencil::block_size, 6, input[1] / groups_ + 8);

    // A row is a tap of a group, and groups are counted through the batch.
    const std::int64_t rows = input[0] * groups_ * element_count(taps);
    launch.threads.for_each(rows * blocks, cycles, [&](std::int64_t block, int /*slot*/) {
      const std::int64_t first = block % blocks * LinearStencil::block_size;
      const Range columns{first, std::min(LinearStencil::block_size, positions - first)};
      with_wide_vectors([&] { sample_tap(launch, window, block / blocks, columns); });
    });
  }

  void sample_tap(const HostLaunch& launch, const Window& window, std::int64_t row,
                  Range columns) const {
    const Shape tap_sizes = sizes_of(window, &WindowAxis::taps);
    const Shape sizes = sizes_of(window, &WindowAxis::output);
    const std::int64_t taps = element_count(tap_sizes);
    const std::int64_t positions = element_count(sizes);

    const Shape tap = index_at(row % taps, tap_sizes);
    Shape position = index_at(columns.first, sizes);
    const float* offsets =
        launch.input<float>(2) + row * std::ssize(window) * positions + columns.first;

    StencilBlock<LinearStencil> stencils;
    for (std::int64_t column = 0; column < columns.count; ++column) {
      stencils[column].reset();
      for (std::size_t axis = 0; axis < window.size(); ++axis) {
        const auto place = static_cast<float>(window[axis].locate(position[axis], tap[axis]));
        stencils[column].add_linear_axis(place + offsets[axis * positions + column],
                                         window[axis].input);
      }
      advance_index(position, sizes);
    }

    const std::int64_t channels = launch.input_layout(0).shape[1] / groups_;
    const std::int64_t plane_size = element_count(sizes_of(window, &WindowAxis::input));
    const auto* mask = launch.optional_input<float>(3);

    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const std::int64_t plane = row / taps * channels + channel;
      const float* source = launch.input<float>(0) + plane * plane_size;
      float* result =
          launch.output<float>() + (plane * taps + row % taps) * positions + columns.first;

      for (std::int64_t column = 0; column < columns.count; ++column) {
        result[column] = stencils[column].apply(source);
      }
      for (std::int64_t column = 0; mask != nullptr && column < columns.count; ++column) {
        result[column] *= mask[row * positions + columns.first + column];
      }
    }
  }

  WindowGeometry geometry_;

  /// The channels of a group share their offsets.
  std::int64_t groups_;
};

/// Once the taps are channels, what is left is a convolution with a single tap.
void expand_deformable_convolution(Expansion& node) {
  Value* weights = node.input(1);
  Value* windows = node.apply(
      DeformedWindows(node.definition()),
      {node.input(0), sizes_of(node, weights, 2), node.input(2), node.optional_input(4)});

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
