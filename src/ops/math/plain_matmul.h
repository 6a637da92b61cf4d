#pragma once

#include "lowering/emit/conversion.h"

namespace headrace {

/// MatMul on float64 and on integers, which wrap, as plain loops on the host.
class PlainMatMul final : public Operation {
 public:
  static constexpr std::string_view type_name = "PlainMatMul";

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;
};

}  // namespace headrace
