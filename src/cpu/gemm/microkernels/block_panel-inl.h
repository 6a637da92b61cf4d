// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_BLOCK_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_BLOCK_PANEL_INL_H
#undef HEADRACE_CPU_SIMD_BLOCK_PANEL_INL_H
#else
#define HEADRACE_CPU_SIMD_BLOCK_PANEL_INL_H
#endif

#include "cpu/gemm/microkernels/nbits_multiply.h"
#include "cpu/gemm/microkernels/post_ops-inl.h"
#include "cpu/simd/bytes-inl.h"
#include "cpu/simd/halves-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// A vector of the scales of a block of a `BlockPanel`.
HWY_INLINE Vector load_scales(const BlockFormat& format, const std::byte* block,
                              std::int64_t column) {
  if (format.scale_type == DataType::float32) {
    return load(reinterpret_cast<const float*>(block) + column);
  }

  const auto* halves = reinterpret_cast<const std::uint16_t*>(block) + column;
  return format.scale_type == DataType::bfloat16 ? load_bfloat16(halves) : load_float16(halves);
}

HWY_INLINE IntegerVector load_zero_points(const BlockFormat& format, const std::byte* block,
                                          std::int64_t column) {
  if (!format.has_zero_points) {
    return splat_integer(static_cast<std::int32_t>(format.default_zero_point()));
  }
  return load_elements(reinterpret_cast<const std::uint8_t*>(block) +
                       panel_columns * format.scale_bytes() + column);
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
