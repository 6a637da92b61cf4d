#include "base/checkpoint.h"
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

/// What each tap of a deformed window reads, as [batch, positions, groups * taps * channels of a
/// group]. Channels come last on both sides, so that they share a stencil in vectors.
/// Inputs: the images [batch, pixels, channels]; their spatial sizes; the window's sizes; the
/// offsets [batch, offset groups * taps * rank, positions...]; optionally the mask [batch, offset
/// groups * taps, positions...].
class DeformedWindows final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "DeformedWindows";

  explicit DeformedWindows(const Definition& definition)
      : geometry_(definition),
        groups_(parse_groups(definition)),
        offset_groups_(parse_groups(definition, "offset_group")) {}

  auto identity() const { return std::tie(geometry_, groups_, offset_groups_); }

  bool reads_elements(std::size_t input) const override { return input == image || input == taps; }

  void infer(Inference& rule) const override {
    rule.require_float32(data);
    rule.require_same_type(data, offsets);
    if (rule.has_input(mask)) {
      rule.require_same_type(data, mask);
    }

    rule.set_type(DataType::float32);
    if (!rule.has_ranks() || !rule.contents(image) || !rule.contents(taps)) {
      rule.set_rank(3);
      return;
    }

    const auto sizes_in = [&](Input input) {
      const Contents contents = rule.contents(input).value();
      return Dims(contents.begin(), contents.end());
    };
    const Dim& batch = rule.shape(data)[0];
    const Dim& channels = rule.shape(data)[2];
    const Dim tap_count = product(sizes_in(taps));
    const Dims sizes = geometry_.output_sizes(sizes_in(image), sizes_in(taps));
    require_window_rank(sizes);
    require_equal(channels, floor_divide(channels, groups_) * groups_,
                  "the channels and those in whole groups");
    require_equal(channels, floor_divide(channels, offset_groups_) * offset_groups_,
                  "the channels and those in whole offset groups");

    const auto require_rows = [&](Input input, const Dim& rows, std::string_view name) {
      const Dims expected = with_spatial_sizes(batch, rows, sizes);
      if (!std::ranges::equal(rule.shape(input), expected, std::not_fn(&surely_differ))) {
        fail<InputError>("{} must have the shape {}, but has {}", name, to_string(expected),
                         to_string(rule.shape(input)));
      }
      rule.link_axis(input, 0, 0);
    };
    require_rows(offsets, tap_count * offset_groups_ * std::ssize(sizes), "the offset");
    if (rule.has_input(mask)) {
      require_rows(mask, tap_count * offset_groups_, "the mask");
    }

    rule.set_shape({batch, product(sizes), channels * tap_count});
    rule.link_axis(data, 0, 0);
  }

 private:
  enum Input : std::uint8_t { data, image, taps, offsets, mask };

  std::string_view kernel_name() const override { return "deformed_windows"; }

  void compute(const HostLaunch& launch) const override {
    const Shape& shape = launch.output_layout().shape;
    const Window window =
        geometry_.resolve(to_dims(launch.integers(image)), to_dims(launch.integers(taps)));

    const std::int64_t blocks = shape[2] == 0 ? 0 : divide_up(shape[1], LinearStencil::block_size);
    const std::int64_t rows = offset_groups_ * element_count(launch.integers(taps));
    const double cycles = work_of(LinearStencil::block_size, 40 * rows + shape[2] / 2);

    launch.threads.for_each(shape[0] * blocks, cycles, [&](std::int64_t block, int /*slot*/) {
      const std::int64_t first = block % blocks * LinearStencil::block_size;
      const Range columns{first, std::min(LinearStencil::block_size, shape[1] - first)};

      for (std::int64_t row = 0; row < rows; ++row) {
        checkpoint();
        with_wide_vectors(
            [&] { sample_tap(launch, window, block / blocks * rows + row, columns); });
      }
    });
  }

  /// A row is a tap of an offset group, and those are counted through the batch.
  void sample_tap(const HostLaunch& launch, const Window& window, std::int64_t row,
                  Range columns) const {
    const Shape tap_sizes = sizes_of(window, &WindowAxis::taps);
    const Shape sizes = sizes_of(window, &WindowAxis::output);
    const std::int64_t tap_count = element_count(tap_sizes);
    const std::int64_t positions = element_count(sizes);

    const Shape tap = index_at(row % tap_count, tap_sizes);
    Shape position = index_at(columns.first, sizes);
    const float* shifts =
        launch.input<float>(offsets) + row * std::ssize(window) * positions + columns.first;

    StencilBlock<LinearStencil> stencils;
    for (std::int64_t column = 0; column < columns.count; ++column) {
      stencils[column].reset();
      for (std::size_t axis = 0; axis < window.size(); ++axis) {
        const auto place = static_cast<float>(window[axis].locate(position[axis], tap[axis]));
        stencils[column].add_linear_axis(place + shifts[axis * positions + column],
                                         window[axis].input);
      }
      advance_index(position, sizes);
    }

    const Shape& input = launch.input_layout(data).shape;
    const std::int64_t channels = input[2];
    const std::int64_t sample = row / tap_count / offset_groups_;
    const std::int64_t shifted = channels / offset_groups_;
    const std::int64_t grouped = channels / groups_;
    const std::int64_t end = (row / tap_count % offset_groups_ + 1) * shifted;
    const auto* weights = launch.optional_input<float>(mask);

    // The channels of an offset group may lie in several groups.
    for (Range some{end - shifted, 0}; some.end() < end;) {
      const std::int64_t group = some.end() / grouped;
      some = Range::between(some.end(), std::min((group + 1) * grouped, end));
      const float* source = launch.input<float>(data) + sample * input[1] * channels + some.first;
      float* first = launch.output<float>() +
                     (sample * positions + columns.first) * tap_count * channels +
                     (group * (tap_count - 1) + row % tap_count) * grouped + some.first;

      for (std::int64_t column = 0; column < columns.count; ++column) {
        const std::span results(first + column * tap_count * channels, some.count);
        stencils[column].apply(source, channels, results);

        if (weights != nullptr) {
          const float weight = weights[row * positions + columns.first + column];
          std::ranges::for_each(results, [weight](float& result) { result *= weight; });
        }
      }
    }
  }

  WindowGeometry geometry_;
  std::int64_t groups_;

  /// The channels of each share their offsets.
  std::int64_t offset_groups_;
};

/// A tensor [batch, channels, spatial...] as [batch, pixels, channels].
Term as_pixels(Expansion& node, Value* tensor) {
  const Term planes(node, tensor);
  const Term pixels = size_along(planes.apply("Flatten", {}, {{"axis", 2}}), 1);
  return permute_axes(
      reshaped(node, tensor, {size_along(planes, 0), size_along(planes, 1), pixels}), {0, 2, 1});
}

/// Once the taps are channels, what is left is a convolution with a single tap.
void expand_deformable_convolution(Expansion& node) {
  Value* images = node.input(0);
  Value* weights = node.input(1);
  Value* windows = node.apply(DeformedWindows(node.definition()),
                              {as_pixels(node, images), sizes_of(node, images, 2),
                               sizes_of(node, weights, 2), node.input(2), node.optional_input(4)});

  const Term filters = insert_axes(merge_axes(as_pixels(node, weights), 1), {2});
  Value* result = node.apply(
      "Conv", {permute_axes({node, windows}, {0, 2, 1}), filters, node.optional_input(3)},
      {{"group", parse_groups(node.definition())}});
  node.set_output(
      reshaped(node, result, {sizes_of(node, result, 0, 2), sizes_of(node, node.input(2), 2)}));
}

}  // namespace

void register_deformable_convolution(Registrar& registrar) {
  registrar.add_expansion("DeformConv", 19, &expand_deformable_convolution);
}

}  // namespace headrace
