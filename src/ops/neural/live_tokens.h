#pragma once

#include "lowering/emit/conversion.h"
#include "primitives/live_tokens.h"

namespace headrace {

/// The primitive of that name. Its result's open sizes are symbols of its own.
class LiveTokens final : public Operation {
 public:
  static constexpr std::string_view type_name = "LiveTokens";

  explicit LiveTokens(LiveTokensParameters parameters) : parameters_(std::move(parameters)) {}

  auto identity() const { return std::tie(parameters_); }

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

 private:
  LiveTokensParameters parameters_;
};

}  // namespace headrace
