#pragma once

#include "lowering/emit/conversion.h"
#include "ops/neural/window.h"
#include "ops/pointwise/pointwise.h"

namespace headrace {

/// Inputs: the data, the weights, the bias if there is one, then the epilogue's operands.
class Convolution final : public Operation, public TakesEpilogue {
 public:
  static constexpr std::string_view type_name = "Convolution";

  Convolution(const Definition& definition, bool is_transposed, bool has_bias);

  const WindowGeometry& geometry() const { return geometry_; }

  std::int64_t groups() const { return groups_; }

  bool has_bias() const { return has_bias_; }

  const PointwiseProgram& epilogue() const { return epilogue_; }

  /// Those before the epilogue's operands.
  std::size_t own_inputs() const { return has_bias_ ? 3 : 2; }

  std::string describe() const;
  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const;

  const Operator* with_epilogue(Graph& graph, const Node& node,
                                const PointwiseProgram& epilogue) const override;

  /// For a rule whose first two inputs are the data and the weights.
  ConvolutionParameters parameters(const Inference& rule) const;

  /// From the weights on, the inputs as the primitive takes them: the packed weights, the bias if
  /// there is one, and the epilogue's operands.
  std::vector<TensorHandle> lower_operands(std::span<const TensorHandle> inputs,
                                           Emitter& emit) const;

 private:
  bool transforms_filters(const Value& weights) const;

  template <bool is_transposed>
  static std::vector<TensorHandle> launch_plain(Conversion& node, Emitter& emit);

  TensorHandle pack(const TensorHandle& weights, Emitter& emit) const;

  WindowGeometry geometry_;
  std::int64_t groups_;
  bool has_bias_;
  PointwiseProgram epilogue_;
};

/// The part of a rule that all convolutions share, whose first two inputs are the data and the
/// weights. Returns whether the shape is known.
bool infer_convolved_shape(Inference& rule, const WindowGeometry& geometry, std::int64_t groups);

/// After that, for an input that must be a vector.
void require_one_for_each_filter(const Inference& rule, std::size_t input, std::string_view what);

}  // namespace headrace
