#pragma once

#include "lowering/emit/conversion.h"
#include "ops/neural/window.h"
#include "ops/pointwise/pointwise.h"

namespace headrace {

/// Inputs: the data, the weights, the bias or null, then the epilogue's operands.
class Convolution final : public Operation, public TakesEpilogue {
 public:
  static constexpr std::string_view type_name = "Convolution";

  enum Input : std::uint8_t { data_input, weights_input, bias_input, first_epilogue_operand };

  Convolution(const Definition& definition, bool is_transposed);

  const WindowGeometry& geometry() const { return geometry_; }

  std::int64_t groups() const { return groups_; }

  const PointwiseProgram& epilogue() const { return epilogue_; }

  auto identity() const { return std::tie(geometry_, groups_, epilogue_); }

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

  const Operator* with_epilogue(Graph& graph, const Node& node,
                                const PointwiseProgram& epilogue) const override;

  Convolution with_geometry(const WindowGeometry& geometry) const {
    Convolution changed = *this;
    changed.geometry_ = geometry;
    return changed;
  }

  /// For a rule whose first two inputs are the data and the weights.
  ConvolutionParameters parameters(const Inference& rule) const;

  /// The weights as the primitive takes them.
  TensorHandle pack(const TensorHandle& weights, Emitter& emit) const;

 private:
  template <bool is_transposed>
  static std::vector<TensorHandle> launch_plain(Conversion& node, Emitter& emit);

  WindowGeometry geometry_;
  std::int64_t groups_;
  PointwiseProgram epilogue_;
};

/// The part of a rule that all convolutions share, whose first two inputs are the data and the
/// weights. Returns whether the shape is known.
bool infer_convolved_shape(Inference& rule, const WindowGeometry& geometry, std::int64_t groups);

/// After that, for an input that must be a vector.
void require_one_for_each_filter(const Inference& rule, std::size_t input, std::string_view what);

}  // namespace headrace
