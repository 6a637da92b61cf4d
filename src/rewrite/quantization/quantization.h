#pragma once

#include "ops/quantized/quantize.h"

// The steps of `rewrite_quantization`. Each looks at one node.

namespace headrace {

/// A float32 value, as the integers that it is dequantized from.
struct QuantizedValue {
  Value* integers;
  Value* scale;
  Value* zero_point;
  Blocks blocks;

  /// Nothing unless a Dequantize gives the value, and all ranks are known.
  static std::optional<QuantizedValue> of(const Value* value);

  DataType dtype() const { return integers->facts.dtype; }

  bool has_bytes() const { return dtype() == DataType::int8 || dtype() == DataType::uint8; }

  /// Whether the scale and the zero point vary along that axis at most, counted from the last.
  bool varies_only_along(std::size_t from_last) const;

  bool is_per_tensor() const {
    return scale->facts.shape->empty() && zero_point->facts.shape->empty();
  }
};

/// Transposes or gathers weights as they are stored, so a table stays packed and a matrix
/// quantized.
void decode_after_moving(Graph& graph, Node& node, const Target& target);

/// Gives a MatMul or a Conv a kernel that reads the integers of its dequantized operands.
void choose_quantized_product(Graph& graph, Node& node, const Target& target);

}  // namespace headrace
