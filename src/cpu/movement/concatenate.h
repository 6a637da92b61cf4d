#pragma once

#include <cstdint>
#include <vector>

#include "cpu/movement/strided_copy.h"
#include "primitives/movement.h"

namespace headrace::cpu {

/// Copies one piece after another. Pieces that share the output's cache lines, as the channels of
/// pixels do, go a block of rows at a time instead, so that each line is fetched once.
class ConcatenateKernel {
 public:
  ConcatenateKernel(const AxisParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  struct Piece {
    StridedCopy copy;

    /// Of its place in the output.
    std::int64_t byte_offset;
  };

  /// A piece of each row.
  struct Column {
    std::int64_t bytes;
    std::int64_t row_stride;
  };

  /// Returns false unless the operands are matrices whose rows are joined.
  bool plan_rows(std::size_t axis, const Operands& operands);

  void join_rows(const Launch& launch, Range rows) const;

  std::vector<Piece> pieces_;

  /// From the output's first element to the end of its last.
  std::int64_t spanned_bytes_ = 0;

  std::vector<Column> columns_;
  std::int64_t row_bytes_ = 0;
  CopyRoutine copy_ = nullptr;
  SharedWork rows_;
};

}  // namespace headrace::cpu
