#pragma once

#include "headrace/tensor.h"

namespace headrace {

/// One output of a call.
struct CallOutput {
  bool requested = true;

  /// Going in, the caller's buffer or no tensor. Coming out, the result if it was requested.
  Tensor tensor;
};

}  // namespace headrace
