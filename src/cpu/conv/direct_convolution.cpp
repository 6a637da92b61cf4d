#include "cpu/conv/direct_convolution.h"

namespace headrace::cpu {
namespace {

std::optional<std::int64_t> stride_in_place(const Window& window, const Layout& input) {
  const auto passes_through = [](const WindowAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.padding_before == 0 &&
           axis.input == axis.output;
  };
  if (!std::ranges::all_of(window, passes_through) || input.element_count() == 0) {
    return std::nullopt;
  }

  const std::int64_t channels = input.shape.back();
  const std::optional matrix = reshaped(input, {input.element_count() / channels, channels});
  return matrix ? std::optional(matrix->strides[0]) : std::nullopt;
}

}  // namespace

DirectConvolution::DirectConvolution(const ConvolutionParameters& parameters,
                                     const Operands& operands)
    : window_(parameters.window, operands.input(0)),
      groups_(parameters.groups),
      channels_(operands.input(0).shape.back() / groups_),
      pixel_stride_(stride_in_place(parameters.window, operands.input(0))),
      find_patches_(simd::patch_routine()),
      gemm_({window_.taps() * channels_, operands.output().shape.back() / groups_,
             operands.input(1).dtype},
            {.rows = window_.output_pixels(), .groups = groups_},
            Epilogue(parameters.epilogue, operands, ConvolutionInput::bias), operands.threads) {
  if (!pixel_stride_) {
    const std::int64_t piece_length = simd::patch_piece_length(window_, channels_);
    gemm_.reserve_scratch(float_bytes * gemm_.most_for_left([&](Extent patches) {
      return simd::patch_scratch_floats(patches, piece_length);
    }));
  }
}

void DirectConvolution::launch(const Launch& launch) const {
  gemm_.run(launch, [&](const GemmTask& task) {
    for (std::int64_t group = 0; group < groups_; ++group) {
      const float* input = launch.input<float>(0) + group * channels_;
      const float* filters = launch.input<float>(1) + group * gemm_.format().panels().word_count();

      gemm_.multiply(task, group, filters, [&](Range depth) -> GemmRows<LeftRows> {
        if (pixel_stride_) {
          return gemm_.rows_in_place(task, input, *pixel_stride_, depth);
        }

        return {
            find_patches_(window_, {input, channels_, task.rows, depth, task.scratch()}),
            group + depth.first == 0 ? window_.inputs_after(task.rows, input) : simd::Prefetch()};
      });
    }
  });
}

}  // namespace headrace::cpu
