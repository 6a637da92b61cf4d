#pragma once

#include "primitives/convolution.h"
#include "primitives/matmul.h"

// Products of int8 or uint8 operands, each less its zero points, which have their operand's type.
//
// Sums are exact, and wrap. An output of int32 with no epilogue gets them as they are. Otherwise
// they are cast to float32 for the epilogue, whose result may have any type.

namespace headrace {

/// Stores matrices the way the device's integer products read their right operand.
///
/// Input: int8 or uint8 [batch..., depth, columns], with any strides.
/// Output: the same values, in the layout that the kernel's `stored_layout` chooses. That layout
/// begins with the batch axes.
inline constexpr Primitive<NoParameters> pack_integers_primitive{"pack_integers"};

/// Inputs: dense [batch..., rows, depth]; a result of `pack_integers`, in its stored layout; their
/// zero points, which have any strides, and broadcast to [batch..., rows, 1] and
/// [batch..., 1, columns]; then the epilogue's operands. Batch axes broadcast.
/// Output: [batch..., rows, columns].
inline constexpr Primitive<MatMulParameters> integer_matmul_primitive{"integer_matmul",
                                                                      &cost_of_matrix_product};

/// Inputs: int8 or uint8 [groups, taps, channels of a group, filters of a group], where the taps
/// and the channels can be seen as one axis; and their zero points, broadcast to that shape with
/// those two merged. Output: in the layout that the kernel's `stored_layout` chooses.
inline constexpr Primitive<NoParameters> pack_integer_filters_primitive{"pack_integer_filters"};

struct IntegerConvolutionInput {
  enum : std::uint8_t { data, filters, data_zero_point, filter_zero_points };
};

/// Padding holds the input's zero point. The window is not transposed.
///
/// Inputs: NHWC; a result of `pack_integer_filters`; the input's one zero point; the filters' zero
/// points, as that took them; then the epilogue's operands.
/// Output: NHWC.
inline constexpr Primitive<ConvolutionParameters> integer_convolution_primitive{
    "integer_convolution", &cost_of_integer_convolution};

/// Input: dense float32 [depth, columns], neither of them empty.
/// Outputs: int8 of that shape, float32 *equalizers* [depth], and float32 scales [columns]. A
/// weight is about its byte times both.
inline constexpr Primitive<NoParameters> quantize_weights_primitive{"quantize_weights"};

/// A longer sum of a `quantizing_matmul` could outgrow int32.
inline constexpr std::int64_t most_quantized_depth = 1 << 15;

/// `matmul` for weights that `quantize_weights` has quantized. It quantizes each row of the left
/// operand by itself, so a row's result does not depend on the others. That is NaN if the row or
/// any weight is not finite.
///
/// Inputs: as for `matmul`; a result of `pack_integers`; the equalizers; the scales; then the
/// epilogue's operands.
/// Output: float32 [batch..., rows, columns].
inline constexpr Primitive<MatMulParameters> quantizing_matmul_primitive{"quantizing_matmul",
                                                                         &cost_of_matrix_product};

}  // namespace headrace
