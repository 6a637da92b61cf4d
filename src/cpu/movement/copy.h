#pragma once

#include "cpu/movement/strided_copy.h"
#include "primitives/movement.h"

namespace headrace::cpu {

class CopyKernel {
 public:
  CopyKernel(const NoParameters& /*parameters*/, const Operands& operands)
      : copy_(operands.input(0), dense_strides(operands.input(0).shape), operands.threads),
        bytes_(static_cast<std::int64_t>(operands.input(0).byte_count())) {}

  void launch(const Launch& launch) const {
    if (launch.input(0) != launch.output()) {
      copy_.run(launch.input(0), launch.output(), launch.share.of(bytes_));
    }
  }

 private:
  StridedCopy copy_;
  std::int64_t bytes_;
};

}  // namespace headrace::cpu
