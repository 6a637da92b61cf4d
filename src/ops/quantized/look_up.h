#pragma once

#include "lowering/emit/conversion.h"

namespace headrace {

/// Its inputs are those of the primitive: bytes, and their table.
class LookUp final : public Operation {
 public:
  static constexpr std::string_view type_name = "LookUp";

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;
};

}  // namespace headrace
