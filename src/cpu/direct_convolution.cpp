#include "cpu/direct_convolution.h"

namespace headrace::cpu {
namespace {

/// With room for the vector that gathering writes past a row's end.
std::int64_t patch_stride(std::int64_t elements) {
  return odd_lines(elements + line_floats);
}

/// The most that `patch_stride` adds.
constexpr std::int64_t patch_slack = 3 * line_floats;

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
      gather_(simd::patch_routine()),
      product_({.rows = window_.output_pixels(),
                .depth = window_.taps() * channels_,
                .columns = operands.output().shape.back() / groups_,
                .groups = groups_,
                .operands = operands.input(1).dtype},
               Epilogue(parameters.epilogue, operands, parameters.has_bias), operands.threads) {
  product_.reserve_scratch(pixel_stride_ ? 0 : product_.most_left_floats(patch_slack));
}

void DirectConvolution::launch(const Launch& launch) const {
  product_.run(launch, [&](const BlockedProduct::Task& task, float* scratch) {
    for (std::int64_t group = 0; group < groups_; ++group) {
      const float* input = launch.input<float>(0) + group * channels_;
      const float* filters = launch.input<float>(1) + group * product_.panels().word_count();

      product_.multiply(launch, task, scratch, group, filters,
                        [&](Range depth) -> BlockedProduct::Left {
                          if (pixel_stride_) {
                            return product_.left_in_place(task, input, *pixel_stride_, depth);
                          }

                          const std::int64_t stride = patch_stride(depth.count);
                          gather_(window_, {input, channels_, task.rows, depth, scratch, stride});
                          return {{scratch, stride},
                                  group + depth.first == 0 ? window_.inputs_after(task.rows, input)
                                                           : simd::Prefetch()};
                        });
    }
  });
}

}  // namespace headrace::cpu
