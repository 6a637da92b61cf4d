#pragma once

#include <optional>

#include "cpu/conv/microkernels/channelwise.h"
#include "cpu/conv/winograd_filters.h"
#include "cpu/threads/thread_pool.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// Stores each group's filters as `Panels` of the depth [tap, channel]. Groups that
/// are joined are one matrix instead, with a column for each filter of all of them.
/// Winograd's transform of the filters follows, where it is worth its memory.
class PackFiltersKernel {
 public:
  /// Whether groups are so narrow that several share a vector.
  static bool joins_groups(std::int64_t groups, const simd::Group& group, DataType dtype);

  /// [matrices, depth, columns], with enough columns for all padding.
  static Layout stored_layout(const Layout& dense, const FilterPacking& parameters);

  PackFiltersKernel(const FilterPacking& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return work_.threads() * slot_floats() * float_bytes; }

  void launch(const Launch& launch) const;

 private:
  /// For a panel before it is rounded.
  std::int64_t slot_floats() const;

  void pack_panel(const float* filters, std::int64_t panel, std::byte* matrix,
                  float* scratch) const;

  /// Writes a panel's steps as float32 rows.
  void reorder(const float* filters, std::int64_t panel, float* target, std::int64_t stride) const;
  void place_taps(const ConstTile& transposed, std::int64_t panel, const Tile& target) const;

  bool holds_weights_;
  bool joins_groups_;
  std::int64_t channels_;
  std::int64_t taps_;
  Panels panels_;
  std::optional<WinogradFilters> winograd_;
  CopyRoutine copy_;
  SharedWork work_;
};

}  // namespace headrace::cpu
