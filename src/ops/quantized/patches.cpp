#include "ops/quantized/patches.h"

#include <algorithm>

#include "base/elements.h"
#include "lowering/pixels.h"
#include "ops/neural/window.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// Its input is pixels.
class PatchesKernel {
 public:
  PatchesKernel(const Window& window, const Operands& operands)
      : window_(window), strides_(operands.input(0).strides) {
    const Shape& output = operands.output().shape;
    samples_ = operands.output().element_count() == 0 ? 0 : output[0];
    groups_ = output[1];
    channels_ = operands.input(0).shape.back() / groups_;

    for (const WindowAxis& axis : window) {
      windows_.push_back(axis.output);
    }
  }

  void launch(const Launch& launch) const {
    std::byte* next = launch.output();

    for (std::int64_t sample = 0; sample < samples_; ++sample) {
      for (std::int64_t group = 0; group < groups_; ++group) {
        const std::byte* pixels = launch.input(0) + sample * strides_[0] + group * channels_;
        for_each_index(windows_, [&](const Shape& window) {
          next = copy_taps(window, 0, pixels, *launch.input(1), next);
        });
      }
    }
  }

 private:
  /// Copies what a window sees from that axis on, and returns the end of it. `source` is null in
  /// the padding.
  std::byte* copy_taps(const Shape& window, std::size_t index, const std::byte* source,
                       std::byte padding, std::byte* target) const {
    if (index == window.size()) {
      return source == nullptr ? std::fill_n(target, channels_, padding)
                               : std::copy_n(source, channels_, target);
    }

    const WindowAxis& axis = window_[index];
    for (std::int64_t tap = 0; tap < axis.taps; ++tap) {
      const std::int64_t position = axis.locate(window[index], tap);
      const bool is_inside = source != nullptr && position >= 0 && position < axis.input;
      target =
          copy_taps(window, index + 1,
                    is_inside ? source + position * strides_[index + 1] : nullptr, padding, target);
    }
    return target;
  }

  Window window_;
  Strides strides_;
  Shape windows_;
  std::int64_t samples_;
  std::int64_t groups_;
  std::int64_t channels_;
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
        {as_pixels(emit, node.input(0)), node.input(2)}, node.output_shapes()));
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
