#pragma once

#include "ops/neural/convolution.h"
#include "primitives/separable_convolution.h"

namespace headrace {

/// A depthwise convolution, with any of a pointwise one before it, another after it, and then a
/// maximum over windows that lie side by side. Inputs: the data, then each convolution's other
/// inputs.
///
/// All but the data and the last layer's epilogue's operands have fixed shapes that fit each other,
/// and are the same for every pixel.
class SeparableConvolution final : public Operation {
 public:
  static constexpr std::string_view type_name = "SeparableConvolution";

  /// `convolutions[depthwise]` is that one.
  SeparableConvolution(std::vector<Convolution> convolutions, std::size_t depthwise,
                       std::optional<WindowGeometry> pool);

  auto identity() const {
    std::vector<std::tuple<WindowGeometry, std::int64_t, PointwiseProgram>> layers;
    layers.reserve(convolutions_.size());
    for (const Convolution& convolution : convolutions_) {
      layers.emplace_back(convolution.identity());
    }
    return std::tuple(layers, depthwise_, pool_.value_or(WindowGeometry()));
  }

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

 private:
  /// The position of a convolution's weights among the inputs. Its bias and its epilogue's
  /// operands follow.
  std::size_t weights_input(std::size_t layer) const;

  SeparableParameters parameters(const Inference& rule) const;

  std::vector<Convolution> convolutions_;
  std::size_t depthwise_;
  std::optional<WindowGeometry> pool_;
};

}  // namespace headrace
