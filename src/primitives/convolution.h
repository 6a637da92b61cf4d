#pragma once

#include <algorithm>
#include <optional>

#include "primitives/matmul.h"
#include "primitives/pointwise.h"
#include "primitives/window.h"

// These primitives take tensors as *pixels*: [batch, spatial..., channels]. An input's last axis
// has stride 1 or size 1, and an output is dense.

namespace headrace {

struct ConvolutionParameters {
  Window window;
  std::int64_t groups = 1;
  PointwiseProgram epilogue;
  bool is_transposed = false;

  /// If it computes some rows of a larger output, the spatial sizes of that. It must then give the
  /// bits that the larger one would.
  std::optional<Shape> part_of{};

  /// What a kernel goes by wherever a size would change the order of a sum.
  Shape whole_sizes() const { return part_of ? *part_of : sizes_of(window, &WindowAxis::output); }

  friend bool operator==(const ConvolutionParameters&, const ConvolutionParameters&) = default;
};

/// Input: dense float32 [groups, filters of a group, channels of a group, taps...].
/// Output: the same values as float32 or bfloat16, in the layout that the kernel's `stored_layout`
/// chooses. Its second size is the number of products in a sum.
inline constexpr Primitive<PackParameters> pack_filters_primitive{"pack_filters"};

struct ConvolutionInput {
  enum : std::uint8_t { data, filters, bias, transformed_filters };
};

/// Inputs: float32 pixels; a result of `pack_filters`; optionally the dense bias [filters];
/// optionally a result of `transform_filters`. Then the epilogue's operands.
/// Output: float32 pixels.
///
/// The sums are float32. The input is rounded to the packed filters' type, unless the method uses
/// the transformed ones.
inline constexpr Primitive<ConvolutionParameters> convolution_primitive{"convolution",
                                                                        &cost_of_convolution};

/// Whether `transform_filters` is defined: for one group, and 3x3 neighbouring taps at every
/// position.
inline bool can_transform_filters(const Window& window, std::int64_t groups) {
  return groups == 1 && window.size() == 2 &&
         std::ranges::all_of(window, [](const WindowAxis& axis) {
           return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
         });
}

/// A method that uses transformed filters may compute squares of this many outputs a side. So a
/// part of such a convolution starts and ends where the squares of the whole one do.
inline constexpr std::int64_t transformed_square_side = 4;

/// A second form of the weights, for a method that needs fewer products, such as Winograd's.
///
/// Input: a result of `pack_filters`, in its stored layout.
/// Output: in the layout that the kernel's `stored_layout` makes of that, which may be empty.
inline constexpr Primitive<NoParameters> transform_filters_primitive{"transform_filters"};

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

/// Input and output: float32 pixels.
inline constexpr Primitive<PoolParameters> pool_primitive{"pool"};

}  // namespace headrace
