#pragma once

#include "lowering/emit/conversion.h"
#include "ops/pointwise/term.h"

namespace headrace {

/// Runs of `size` elements along an axis, each with its own scale and zero point. A size of 0 means
/// that there are none.
struct Blocks {
  std::int64_t axis = 0;
  std::int64_t size = 0;
};

/// What Quantize and Dequantize share. They stay in the graph until the quantization rewrite has
/// chosen the kernels that take integers, and it turns the rest into pointwise functions.
///
/// The scale and the zero point are float32, and a zero point is a number of the quantized type.
/// Each broadcasts to the data, so it is a scalar for a whole tensor, and has the size 1 on all
/// axes but one for channels. With blocks, it is a scalar or has the data's shape, counted in
/// blocks.
class Quantization : public Operation {
 public:
  enum Input : std::uint8_t { data, scale, zero_point };

  const Blocks& blocks() const { return blocks_; }

  /// What the node computes, once each element has its own scale and zero point.
  PointwiseProgram program(const Node& node) const;

  auto identity() const { return std::tie(dtype_, blocks_.axis, blocks_.size); }

  void infer(Inference& rule) const final;
  void convert(Conversion& node, Emitter& emit) const override;

 protected:
  Quantization(Function function, DataType dtype, const Blocks& blocks)
      : function_(function), dtype_(dtype), blocks_(blocks) {}

 private:
  Function function_;
  DataType dtype_;
  Blocks blocks_;
};

/// To integers of 8 or 16 bits. To float32, it neither rounds nor saturates.
struct Quantize final : Quantization {
  static constexpr std::string_view type_name = "Quantize";

  explicit Quantize(DataType dtype, const Blocks& blocks = {})
      : Quantization(Function::quantize, dtype, blocks) {}
};

/// From any type to float32.
struct Dequantize final : Quantization {
  static constexpr std::string_view type_name = "Dequantize";

  explicit Dequantize(const Blocks& blocks = {})
      : Quantization(Function::dequantize, DataType::float32, blocks) {}
};

/// A scale or a zero point in a shape that broadcasts to `data`'s. It is one number, a vector along
/// the axis, or in such a shape already.
Term align_parameter(const Term& parameter, Value* data, std::int64_t axis);

/// A scale or a zero point that must have one element, as a scalar. `what` names it in the error.
Term one_number(const Term& parameter, std::string_view what);

// These two take a scale and a zero point as files give them, along an axis or in its blocks. The
// zero point may be null.

Term quantize(const Term& x, Value* scale, Value* zero_point, DataType dtype, const Blocks& along);
Term dequantize(const Term& x, Value* scale, Value* zero_point, const Blocks& along);

}  // namespace headrace
