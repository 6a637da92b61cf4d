#pragma once

#include <cstdint>
#include <vector>

#include "cpu/strided_copy.h"
#include "primitives/movement.h"

namespace headrace::cpu {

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

  std::vector<Piece> pieces_;
};

}  // namespace headrace::cpu
