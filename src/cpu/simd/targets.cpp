#include "cpu/simd/targets.h"

#include <algorithm>
#include <chrono>
#include <iterator>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/targets.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

std::string_view target_name() {
  switch (HWY_TARGET) {
    case HWY_AVX3:
      return "AVX-512";
    case HWY_AVX2:
      return "AVX2";
    default:
      return HWY_TARGET == HWY_SCALAR ? "baseline" : "NEON";
  }
}

/// Keeps the multiply-add units full for about a millisecond, and returns the operations done.
double saturate_units() {
  constexpr std::int64_t rounds = 400'000;

  // As many independent chains as latency times throughput, on any processor.
  Vectors<HWY_ARCH_ARM_A64 ? 24 : 12> chains;
  volatile float opaque = 0.5F;
  for (Vector& chain : chains) {
    chain = splat(opaque);
  }

  const Vector half = splat(opaque);
  for (std::int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (Vector& chain : chains) {
      chain = hn::MulAdd(chain, half, half);
    }
  }

  for (const Vector& chain : chains) {
    opaque = hn::GetLane(chain);
  }
  return 2.0 * rounds * lanes * std::size(chains);
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {

using namespace simd;

HWY_EXPORT(target_name);
HWY_EXPORT(saturate_units);

std::string_view active_target() {
  return HWY_DYNAMIC_DISPATCH(target_name)();
}

double measure_peak_flops() {
  double best = 0;
  for (int attempt = 0; attempt < 100; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    const double operations = HWY_DYNAMIC_DISPATCH(saturate_units)();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, operations / seconds.count());
  }
  return best;
}

}  // namespace headrace::cpu
#endif
