#pragma once

#include "cpu/panels.h"
#include "cpu/thread_pool.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// Stores each group's filters as `Panels` of the depth [tap, channel]. Filters that each have one
/// channel to themselves are one matrix instead, with a row for each tap.
class PackFiltersKernel {
 public:
  /// [matrices, depth, columns in whole vectors].
  static Layout stored_layout(const Layout& dense);

  PackFiltersKernel(const NoParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  void pack_panel(const float* filters, std::int64_t panel, float* matrix) const;

  bool is_depthwise_;
  std::int64_t channels_;
  std::int64_t taps_;
  Panels panels_;
  CopyRoutine copy_;
  SharedWork work_;
};

}  // namespace headrace::cpu
