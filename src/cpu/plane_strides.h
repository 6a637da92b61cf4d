#pragma once

#include "primitives/primitive.h"

namespace headrace::cpu {

/// From one channel's plane to the next, in floats. Samples follow each other at the same pace.
struct PlaneStrides {
  std::int64_t input = 0;
  std::int64_t output = 0;

  static PlaneStrides of(const Operands& operands) {
    return {plane_stride(operands.input(0)).value(), plane_stride(operands.output()).value()};
  }
};

}  // namespace headrace::cpu
