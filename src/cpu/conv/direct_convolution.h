#pragma once

#include <optional>

#include "cpu/conv/microkernels/patches.h"
#include "cpu/gemm/gemm.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// For each group, a matrix product whose rows are patches. They are read where they lie, a piece
/// at a time. It suits any convolution, in any number format.
template <class Format>
class DirectConvolution {
 public:
  DirectConvolution(const ConvolutionParameters& parameters, const Operands& operands)
      : window_(parameters.window, operands.input(0)),
        groups_(parameters.groups),
        channels_(operands.input(0).shape.back() / groups_),
        pixel_stride_(stride_in_place(parameters.window, operands.input(0))),
        find_patches_(simd::patch_routine(window_)),
        gemm_({window_.taps() * channels_, operands.output().shape.back() / groups_, operands},
              {.rows = window_.output_pixels(), .groups = groups_}, Epilogue(parameters, operands),
              operands.threads) {
    group_strides_[0] = channels_ * window_.element_bytes;
    group_strides_[1] = gemm_.macro_kernel().blocking().packed_bytes;
    for (std::size_t index = 2; index < count; ++index) {
      const Strides strides = byte_strides(operands.input(index), 3);
      group_strides_[index] = strides[0];
      filter_strides_[index] = strides[2];
    }

    if (!pixel_stride_) {
      gemm_.reserve_scratch(gemm_.macro_kernel().most_for_left(
          gemm_.most_rows(),
          [&](Extent patches) { return simd::patch_scratch_bytes(window_, channels_, patches); }));
    }
  }

  std::size_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const Launch& launch) const {
    const std::int64_t size = window_.element_bytes;
    const std::byte padding = count > 2 ? *launch.input(2) : std::byte{0};

    gemm_.run(launch, [&](const GemmTask& task) {
      for (std::int64_t group = 0; group < groups_; ++group) {
        std::array<ConstTile, count> tiles;
        for (std::size_t index = 0; index < count; ++index) {
          tiles[index] = {launch.input(index) + group * group_strides_[index], 0,
                          filter_strides_[index]};
        }
        const std::byte* input = tiles[0].data;

        gemm_.multiply(task, group, Format::right_of(tiles.data()), [&](Range depth) -> GemmRows {
          if (pixel_stride_) {
            return gemm_.rows_in_place(task, {input, *pixel_stride_ * size, size}, depth);
          }

          return {
              find_patches_(window_, {input, channels_, task.rows, depth, task.workspace, padding}),
              group + depth.first == 0 ? window_.inputs_after(task.rows, input) : simd::Prefetch()};
        });
      }
    });
  }

 private:
  /// The input, the filters, and the zero points of both if the format has those.
  static constexpr std::size_t count = Format::operand_count;

  static std::optional<std::int64_t> stride_in_place(const Window& window, const Layout& input) {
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

  NhwcWindow window_;
  std::int64_t groups_;

  /// Of one group.
  std::int64_t channels_;

  /// Where the input's pixels are the patches, and evenly spaced: the elements from one to the
  /// next.
  std::optional<std::int64_t> pixel_stride_;

  /// Of each operand, in bytes.
  std::array<std::int64_t, count> group_strides_{};
  std::array<std::int64_t, count> filter_strides_{};

  simd::PatchRoutine find_patches_;
  Gemm<Format> gemm_;
};

}  // namespace headrace::cpu
