#include "ops/quantized/patches.h"

#include "base/elements.h"
#include "ops/neural/window.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

class PatchesKernel {
 public:
  PatchesKernel(const Window& window, const Operands& operands) : window_(window) {
    const Layout& input = operands.input(0);
    const Shape& output = operands.output().shape;
    const bool is_empty = operands.output().element_count() == 0;

    stacks_ = is_empty ? 0 : output[0] * output[1];
    channels_ = input.shape[1] / output[1];
    for (const WindowAxis& axis : window) {
      windows_.push_back(axis.output);
      taps_.push_back(axis.taps);
      plane_size_ *= axis.input;
    }
  }

  void launch(const Launch& launch) const {
    const std::int64_t tap_count = element_count(taps_);
    const std::byte padding = *launch.input(1);
    std::byte* row = launch.output();

    for (std::int64_t stack = 0; stack < stacks_; ++stack) {
      const std::byte* planes = launch.input(0) + stack * channels_ * plane_size_;

      for_each_index(windows_, [&](const Shape& window) {
        std::byte* first = row;
        for_each_index(taps_, [&](const Shape& tap) {
          const std::optional<std::int64_t> offset = locate(window, tap);
          for (std::int64_t channel = 0; channel < channels_; ++channel) {
            first[channel * tap_count] = offset ? planes[channel * plane_size_ + *offset] : padding;
          }
          ++first;
        });
        row += channels_ * tap_count;
      });
    }
  }

 private:
  /// Within a plane. Nothing in the padding.
  std::optional<std::int64_t> locate(const Shape& window, const Shape& tap) const {
    std::int64_t offset = 0;
    for (std::size_t index = 0; index < window.size(); ++index) {
      const WindowAxis& axis = window_[index];
      const std::int64_t position = axis.locate(window[index], tap[index]);
      if (position < 0 || position >= axis.input) {
        return std::nullopt;
      }
      offset = offset * axis.input + position;
    }
    return offset;
  }

  Window window_;
  Shape windows_;
  Shape taps_;
  std::int64_t stacks_;
  std::int64_t channels_;
  std::int64_t plane_size_ = 1;
};

class Patches final : public Operation {
 public:
  static constexpr std::string_view type_name = "Patches";

  explicit Patches(const Definition& definition)
      : geometry_(definition), groups_(parse_groups(definition)) {}

  std::string describe() const { return fmt::format("{} {}", geometry_.describe(), groups_); }

  void infer(Inference& rule) const override {
    const Dims& weights = rule.shape(1);
    Dims shape = convolution_shape(geometry_, groups_, rule.shape(0), weights);
    require_window_rank(spatial_sizes(shape));

    shape[1] = groups_;
    shape.push_back(flattened(weights, 1).back());
    rule.set_type(rule.dtype(0));
    rule.set_shape(shape);
    rule.link_axis(0, 0, 0);
  }

  static void convert(Conversion& node, Emitter& emit) {
    node.set_outputs(emit.launch_on_host<PatchesKernel>(
        "patches", node.evaluate<&Patches::window>("window"),
        {emit.dense(node.input(0)), node.input(2)}, node.output_shapes()));
  }

 private:
  Window window(const Inference& rule) const {
    return geometry_.resolve(spatial_sizes(rule.shape(0)), spatial_sizes(rule.shape(1)));
  }

  WindowGeometry geometry_;
  std::int64_t groups_;
};

}  // namespace

Term patches_of(const Term& input, const Term& weights, const Term& padding) {
  Expansion& node = input.node();
  return {node, node.apply(Patches(node.definition()), {input, weights, padding})};
}

void register_patches(Registrar& registrar) {
  registrar.add_internal<Patches>();
}

}  // namespace headrace
