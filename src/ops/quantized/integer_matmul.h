#pragma once

#include "lowering/emit/conversion.h"
#include "ops/quantized/integer_result.h"

namespace headrace {

/// Its inputs are those of the primitive, but that the left operand may be a vector, as for MatMul.
class IntegerMatMul final : public Operation, public TakesEpilogue {
 public:
  static constexpr std::string_view type_name = "IntegerMatMul";

  explicit IntegerMatMul(const IntegerResult& result = {}) : result_(result) {}

  auto identity() const { return std::tie(result_); }

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

  bool can_give(DataType /*dtype*/) const override { return true; }

  const Operator* with_epilogue(Graph& graph, const Node& node,
                                const PointwiseProgram& epilogue) const override;

 private:
  IntegerResult result_;
};

/// A node's input of zero points. If they are a constant with one value, all of its strides are
/// zero, so that a kernel sees at a glance whether weights are symmetric.
TensorHandle lower_zero_points(const Conversion& node, std::size_t input, Emitter& emit);

}  // namespace headrace
