#pragma once

#include "lowering/emit/registries.h"
#include "primitives/normalize.h"

namespace headrace {

/// Softmax and LogSoftmax.
class Softmax final : public Operation {
 public:
  explicit Softmax(const Definition& definition);

  /// Whether it is a softmax, not its logarithm, over just the last of `rank` axes.
  bool is_plain_over_last_axis(std::size_t rank) const;

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

 private:
  Layout as_matrix(const Inference& rule) const;

  /// Before opset 13, the axis and all after it count as one.
  bool flattens_;
  SoftmaxParameters parameters_;
};

}  // namespace headrace
