#pragma once

#include "cpu/threads/thread_pool.h"
#include "cpu/tiles/tile.h"
#include "primitives/nbits_matmul.h"

namespace headrace::cpu {

/// Reads columns out of the panels that `PackBlocksKernel` has stored.
class NBitsGatherKernel {
 public:
  NBitsGatherKernel(const NBitsGatherParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  template <class Index>
  void gather(const Launch& launch) const;

  void dequantize(const std::byte* panels, std::int64_t column, float* floats) const;

  BlockFormat format_;
  std::int64_t columns_;
  std::int64_t panel_columns_;
  std::int64_t blocks_;

  /// Null for scales of float32.
  TileRoutine widen_;

  DataType index_type_;
  std::int64_t index_count_;
  SharedWork work_;
};

}  // namespace headrace::cpu
