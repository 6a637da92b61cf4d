#pragma once

#include <string>
#include <string_view>
#include <vector>

// What this build can do, on this processor.

namespace headrace {

struct BuiltinOperator {
  /// Empty for ONNX's default domain.
  std::string domain;
  std::string type;

  /// The first version of its domain that it is supported in.
  int since_version = 0;
};

/// Sorted by domain, and then by type.
std::vector<BuiltinOperator> builtin_operators();

/// What the CPU's kernels use: "AVX-512", "AVX2", "NEON" or "baseline".
std::string_view instruction_set();

/// Measures one thread's best rate of float32 multiply-adds, in floating-point operations per
/// second, to hold a profile against. It takes about a tenth of a second.
double peak_flops();

}  // namespace headrace
