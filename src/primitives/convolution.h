#pragma once

#include <optional>

#include "primitives/matmul.h"
#include "primitives/pointwise.h"
#include "primitives/window.h"

// These primitives take tensors as NHWC: [batch, spatial..., channels]. An input's last axis
// has stride 1 or size 1, and an output is dense.

namespace headrace {

struct ConvolutionParameters {
  Window window;
  std::int64_t groups = 1;
  PointwiseProgram epilogue;
  bool is_transposed = false;

  /// If it computes some rows of a larger output, the first axis of that one's window. It must then
  /// give the bits that the larger one would.
  std::optional<WindowAxis> part_of{};

  /// What a kernel goes by wherever a size would change the order of a sum.
  Window whole_window() const {
    Window whole = window;
    if (part_of) {
      whole[0] = *part_of;
    }
    return whole;
  }

  friend bool operator==(const ConvolutionParameters&, const ConvolutionParameters&) = default;
};

struct FilterPacking : PackParameters {
  /// Whether all of the convolution's strides and dilations are 1.
  bool has_unit_steps = false;
};

/// Input: dense float32 [groups, filters of a group, channels of a group, taps...].
/// Output: the same values as float32 or bfloat16, in the layout that the kernel's `stored_layout`
/// chooses. Its second size is the number of products in a sum.
inline constexpr Primitive<FilterPacking> pack_filters_primitive{"pack_filters"};

struct ConvolutionInput {
  enum : std::uint8_t { data, filters, bias };
};

/// Inputs: float32 NHWC; a result of `pack_filters`; optionally the dense bias [filters]. Then
/// the epilogue's operands.
/// Output: float32 NHWC.
///
/// The sums are float32. The input may be rounded to the packed filters' type.
inline constexpr Primitive<ConvolutionParameters> convolution_primitive{"convolution",
                                                                        &cost_of_convolution};

/// Input: dense float32 [groups, channels of a group, filters of a group, taps...].
/// Output: the same values, in the layout that the kernel's `stored_layout` chooses. Its second
/// size is the number of taps times the channels of a group.
inline constexpr Primitive<PackParameters> pack_transposed_filters_primitive{
    "pack_transposed_filters"};

/// A convolution with a transposed window, and with a result of `pack_transposed_filters`.
inline constexpr Primitive<ConvolutionParameters> transposed_convolution_primitive{
    "transposed_convolution", &cost_of_transposed_convolution};

enum class Pooling : std::uint8_t {
  /// NaN if any tap is, and minus infinity if all lie outside the input.
  maximum,
  sum,

  /// Over the taps that lie in the input.
  mean,

  /// Over the taps that lie in the input or its padding.
  padded_mean,
};

struct PoolParameters {
  Window window;
  Pooling pooling = Pooling::maximum;

  friend bool operator==(const PoolParameters&, const PoolParameters&) = default;
};

/// Along either axis. Larger windows may be far wider than the input, or need a compensated sum.
inline constexpr std::int64_t most_plane_taps = 8;

/// Whether the host can pool a plane of one channel with neighbouring pixels in its vectors.
inline bool fits_plane_pool(const WindowAxis& height, const WindowAxis& width) {
  return width.stride <= 2 && std::max(height.taps, width.taps) <= most_plane_taps;
}

/// Input and output: float32 NHWC. On the host, a sum or a mean also takes int8 or uint8, less the
/// float32 zero point that is then a second input.
inline constexpr Primitive<PoolParameters> pool_primitive{"pool"};

/// The maximum of int8 or uint8, which is the lowest number if all taps lie outside the input.
inline constexpr Primitive<PoolParameters> byte_max_pool_primitive{"byte_max_pool"};

}  // namespace headrace
