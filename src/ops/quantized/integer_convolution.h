#pragma once

#include "ops/neural/convolution.h"
#include "ops/quantized/integer_result.h"

namespace headrace {

/// Inputs: the data and the weights, each of int8 or uint8; the data's one zero point; a vector
/// with each filter's; then the epilogue's operands.
class IntegerConvolution final : public Operation, public TakesEpilogue {
 public:
  static constexpr std::string_view type_name = "IntegerConvolution";

  /// With the window and the groups of `like`.
  explicit IntegerConvolution(const Convolution& like)
      : geometry_(like.geometry()), groups_(like.groups()) {}

  auto identity() const { return std::tie(geometry_, groups_, result_); }

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

  bool can_give(DataType /*dtype*/) const override { return true; }

  const Operator* with_epilogue(Graph& graph, const Node& node,
                                const PointwiseProgram& epilogue) const override;

 private:
  static constexpr std::size_t first_epilogue_operand = 4;

  ConvolutionParameters parameters(const Inference& rule) const;

  WindowGeometry geometry_;
  std::int64_t groups_;
  IntegerResult result_;
};

}  // namespace headrace
