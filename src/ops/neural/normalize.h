#pragma once

#include <bit>

#include "ops/pointwise/pointwise.h"
#include "primitives/normalize.h"

namespace headrace {

/// The core of a layer norm or a root-mean-square norm, then an epilogue.
class Normalize final : public Operation, public TakesEpilogue {
 public:
  static constexpr std::string_view type_name = "Normalize";

  explicit Normalize(const NormalizeParameters& parameters) : parameters_(parameters) {}

  auto identity() const {
    return std::tuple(parameters_.first_axis, std::bit_cast<std::uint32_t>(parameters_.epsilon),
                      parameters_.centered, parameters_.epilogue);
  }

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

  const Operator* with_epilogue(Graph& graph, const Node& node,
                                const PointwiseProgram& epilogue) const override;

 private:
  NormalizeParameters parameters_;
};

}  // namespace headrace
