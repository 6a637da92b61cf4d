#pragma once

#include "lowering/emit/registries.h"
#include "primitives/reduce.h"

namespace headrace {

/// Inputs: the data, and optionally the axes.
class Reduce final : public Operation {
 public:
  static constexpr std::string_view type_name = "Reduce";

  struct Options {
    Reduction reduction = Reduction::sum;
    bool keeps_axes = true;

    /// Whether no axes mean none, and not all.
    bool can_be_idle = false;
  };

  explicit Reduce(const Options& options) : options_(options) {}

  Reduction reduction() const { return options_.reduction; }

  auto identity() const {
    return std::tie(options_.reduction, options_.keeps_axes, options_.can_be_idle);
  }

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

 private:
  std::optional<PerAxis<bool>> reduced_axes(const Inference& rule) const;
  Layout with_axes_kept(const Inference& rule) const;

  Options options_;
};

}  // namespace headrace
