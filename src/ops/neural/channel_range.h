#pragma once

#include "lowering/emit/conversion.h"

namespace headrace {

/// A view of some neighbouring channels, which its input is known to have.
class ChannelRange final : public Operation {
 public:
  static constexpr std::string_view type_name = "ChannelRange";

  explicit ChannelRange(Range channels) : channels_(channels) {}

  auto identity() const { return std::tie(channels_.first, channels_.count); }

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

 private:
  Range channels_;
};

}  // namespace headrace
