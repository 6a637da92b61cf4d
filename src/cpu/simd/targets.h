#pragma once

#include <string_view>

namespace headrace::cpu {

/// The instruction set that kernels prepared now will use: "AVX-512", "AVX2", "NEON" or "baseline".
std::string_view active_target();

/// One thread's best rate of float32 multiply-adds on the active target, in floating-point
/// operations per second. It takes about a tenth of a second.
double measure_peak_flops();

}  // namespace headrace::cpu
