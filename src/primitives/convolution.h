#pragma once

#include <algorithm>
#include <optional>

#include "primitives/pointwise.h"
#include "primitives/window.h"

namespace headrace {

/// Says that a convolution computes some rows of a larger one, and must give the bits that it
/// would.
struct PartOfPlane {
  /// The spatial sizes of the larger output.
  Shape whole_sizes;
  bool has_last_row = false;

  friend bool operator==(const PartOfPlane&, const PartOfPlane&) = default;
};

struct ConvolutionParameters {
  Window window;
  std::int64_t groups = 1;
  bool has_bias = false;
  PointwiseProgram epilogue;
  bool is_transposed = false;
  std::optional<PartOfPlane> part{};

  /// What a kernel goes by wherever a size would change the order of a sum.
  Shape whole_sizes() const {
    return part ? part->whole_sizes : sizes_of(window, &WindowAxis::output);
  }

  friend bool operator==(const ConvolutionParameters&, const ConvolutionParameters&) = default;
};

/// Inputs, of float32: [batch, channels, spatial...]; the dense weights [filters, channels /
/// groups, taps...]; the dense bias [filters] if there is one; optionally the result of
/// `pack_filters`. Then the epilogue's operands. Output: float32 [batch, filters, spatial...]. The
/// first input and the output may have any `plane_stride`.
inline constexpr Primitive<ConvolutionParameters> convolution_primitive{"convolution",
                                                                        &cost_of_convolution};

/// Whether `pack_filters` is defined: for one group, and 3x3 neighbouring taps at every position.
inline bool can_pack_filters(const Window& window, std::int64_t groups) {
  return groups == 1 && window.size() == 2 &&
         std::ranges::all_of(window, [](const WindowAxis& axis) {
           return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
         });
}

/// A method that uses packed filters may compute squares of this many outputs a side. So a part of
/// such a convolution starts and ends where the squares of the whole one do.
inline constexpr std::int64_t packed_square_side = 4;

/// A second form of the weights, for a method that needs fewer products, such as Winograd's.
///
/// Input: dense float32 [filters, channels, 3, 3].
/// Output: in the layout that the kernel's `stored_layout` chooses, which may be empty.
inline constexpr Primitive<NoParameters> pack_filters_primitive{"pack_filters"};

/// A convolution with a transposed window, and with weights that `pack_transposed_filters` has
/// stored.
inline constexpr Primitive<ConvolutionParameters> transposed_convolution_primitive{
    "transposed_convolution", &cost_of_transposed_convolution};

struct TransposedFilterParameters {
  /// Only its taps, strides and dilations count, so weights are packed once for all input sizes.
  Window window;
  std::int64_t groups = 1;
};

/// Input: dense float32 [channels, filters / groups, taps...].
/// Output: the same shape, with the elements in an order of the device's choice.
inline constexpr Primitive<TransposedFilterParameters> pack_transposed_filters_primitive{
    "pack_transposed_filters"};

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

/// Input: float32 [batch, channels, spatial...]. Output: the same but for the spatial sizes. Both
/// may have any `plane_stride`.
inline constexpr Primitive<PoolParameters> pool_primitive{"pool"};

}  // namespace headrace
