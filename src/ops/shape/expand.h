#pragma once

#include "lowering/emit/registries.h"

namespace headrace {

/// Broadcasts its first input against the shape that its second holds, as a view.
class Expand final : public Operation {
 public:
  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override;
  std::optional<Contents> infer_contents(const Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;
};

}  // namespace headrace
