#pragma once

#include <cstddef>
#include <limits>

#include "cpu/threads/thread_pool.h"
#include "cpu/tiles/loop_nest.h"
#include "cpu/tiles/tile.h"

namespace headrace::cpu {

/// A prepared copy between two layouts of one shape, which does not care what the elements mean.
class StridedCopy {
 public:
  /// `destination` is in elements, and is that of a row-major tensor or a part of one.
  StridedCopy(const Layout& source, const Strides& destination, int threads);

  /// For elements of any size. The nest's operands are the source and the destination.
  StridedCopy(LoopNest elements, std::int64_t element_bytes, int threads);

  /// The addresses need no alignment. What lies past `wanted_bytes` of the destination may be left
  /// out.
  void run(const std::byte* source, std::byte* destination,
           std::int64_t wanted_bytes = std::numeric_limits<std::int64_t>::max()) const;

 private:
  CopyRoutine routine_ = nullptr;

  /// Each position of `planes_` holds a matrix, which is copied in blocks.
  LoopNest planes_;
  LoopNest::Axis rows_;
  LoopNest::Axis columns_;
  Partition row_blocks_;
  Partition column_blocks_;
  SharedWork blocks_;
};

}  // namespace headrace::cpu
