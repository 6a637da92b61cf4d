#pragma once

#include "cpu/conv/channelwise_window.h"
#include "cpu/conv/separable_blocking.h"
#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/macro_kernel.h"
#include "primitives/separable_convolution.h"

namespace headrace::cpu {

/// Takes a few rows at a time through all its layers, so that what lies between them never leaves
/// the cache. The expansion's rows go round a ring buffer, and so are computed once for all the
/// steps that see them.
class SeparableConvolutionKernel {
 public:
  SeparableConvolutionKernel(const SeparableParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return blocking_.threads() * slot_floats_ * float_bytes; }

  double flops() const;

  void launch(const Launch& launch) const;

 private:
  class Task;

  /// One of the convolutions.
  struct Layer {
    /// Its filters, its bias and its epilogue's operands are the inputs from `first_input` on.
    Layer(const PointwiseProgram& program, const Operands& operands, std::size_t first_input,
          const Layout& result);

    /// What its epilogue sees of a launch. `result` is where its whole result would begin.
    Launch part_of(const Launch& launch, std::byte* const& result) const {
      return {launch.inputs.first(end_input), {&result, 1}};
    }

    std::size_t filters_input;
    std::size_t end_input;
    std::int64_t filters;
    Epilogue epilogue;
  };

  struct PointwiseLayer : Layer {
    PointwiseLayer(const PointwiseProgram& program, const Operands& operands,
                   std::size_t first_input, std::int64_t channels, const Layout& result);

    double cycles_per_pixel() const;

    std::int64_t channels;
    MacroKernel<FloatGemmFormat> product;

    /// Whether its weights do from one step to the next.
    bool stays_in_cache;
  };

  /// `expanded` is the depthwise layer's input.
  SeparableConvolutionKernel(const SeparableParameters& parameters, const Operands& operands,
                             const Layout& expanded);

  /// Those of the last convolution.
  std::int64_t filters() const { return projection_ ? projection_->filters : depthwise_.filters; }

  SeparableBlocking::Layers describe_layers() const;
  void prepare_pool();
  void lay_out_workspace();

  /// The depthwise window, over the kernel's own input.
  NhwcWindow source_;
  Extent pool_taps_;

  std::optional<PointwiseLayer> expansion_;
  Layer depthwise_;
  std::optional<PointwiseLayer> projection_;

  ChannelwiseWindow sums_;
  SeparableBlocking blocking_;

  /// Over the pixels of one step.
  std::optional<ChannelwiseWindow> pool_;

  /// Whether the input and the output are too large to be in the cache.
  bool prefetches_;

  /// A thread's part of the workspace, in floats: the ring, then these.
  std::int64_t sums_offset_ = 0;
  std::int64_t unpooled_offset_ = 0;
  std::int64_t product_offset_ = 0;
  std::int64_t slot_floats_ = 0;
};

}  // namespace headrace::cpu
