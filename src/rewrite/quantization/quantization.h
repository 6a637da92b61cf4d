#pragma once

#include "ops/quantized/quantize.h"

// The steps of `rewrite_quantization`, in their order.

namespace headrace {

/// A float32 value, as the integers that it is dequantized from.
struct QuantizedValue {
  Value* integers;
  Value* scale;
  Value* zero_point;
  Blocks blocks;

  /// Nothing unless a Dequantize gives the value, and all ranks are known.
  static std::optional<QuantizedValue> of(const Value* value);

  /// What a Quantize to integers makes of its input, likewise. Nothing for another node.
  static std::optional<QuantizedValue> result_of(const Node& node);

  DataType dtype() const { return integers->facts.dtype; }

  bool has_bytes() const { return dtype() == DataType::int8 || dtype() == DataType::uint8; }

  /// Whether the scale and the zero point vary along that axis at most, counted from the last.
  bool varies_only_along(std::size_t from_last) const;

  bool is_per_tensor() const {
    return scale->facts.shape->empty() && zero_point->facts.shape->empty();
  }

  /// Whether the zero point is one constant, and the scales are positive constants, so far from
  /// float32's limits that dequantizing keeps the integers apart and in order.
  bool has_plain_scales() const;

  bool has_plain_scale() const { return is_per_tensor() && has_plain_scales(); }

  bool has_parameters_of(const QuantizedValue& other) const {
    return scale == other.scale && zero_point == other.zero_point && dtype() == other.dtype();
  }
};

/// Transposes or gathers weights as they are stored, so a table stays packed and a matrix
/// quantized. Returns whether it did.
bool decode_after_moving(Graph& graph, Node& node, const Target& target);

/// Has a node that only moves elements move bytes, and dequantizes its results.
void dequantize_after_moving(Graph& graph, Node& node, const Target& target);

/// Has a Quantize come before such nodes, and drops it where it undoes a Dequantize.
void quantize_before_moving(Graph& graph, Node& node, const Target& target);

/// Gives a MatMul or a Conv a kernel that reads the integers of its dequantized operands.
void choose_quantized_product(Graph& graph, Node& node, const Target& target);

/// Makes one table of all functions that lead from one tensor of bytes to another.
void use_tables(Graph& graph, const Target& target);

/// Has a pool that sums read bytes, and scales its result.
void average_bytes(Graph& graph, Node& node, const Target& target);

/// Where floats are wanted after all, has views of bytes be views of those. Their Dequantize then
/// reads in order, and joins the chain before it.
void dequantize_before_views(Graph& graph, Node& node, const Target& target);

/// Spares a Quantize its division, and the clamps in front of it that its saturation does anyway.
void fold_output_scale(Graph& graph, Node& node, const Target& target);

}  // namespace headrace
