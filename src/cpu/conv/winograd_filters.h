#pragma once

#include <algorithm>
#include <limits>

#include "cpu/conv/microkernels/winograd.h"
#include "cpu/gemm/formats/panels.h"

namespace headrace::cpu {

/// The filters of a 3x3 convolution, before and after Winograd's transform. Where the transformed
/// ones are stored, they follow the others.
struct WinogradFilters {
  static constexpr std::int64_t window_taps = 9;

  WinogradFilters(std::int64_t channels, std::int64_t filters, DataType dtype)
      : channels(channels),
        taps(window_taps * channels, filters, simd::micro_kernel_for(dtype)),
        terms(simd::winograd_terms * channels, filters) {}

  /// With fewer channels, the transforms cost what the products save. And a thread's terms take
  /// 16 KiB for each.
  ///
  /// The terms stay float32, since the transforms would magnify their rounding. That still beats
  /// direct sums of bfloat16 in vector registers.
  bool can_repay() const {
    return channels >= 8 && channels <= 2048 && !taps.micro_kernel().uses_matrix_unit;
  }

  /// The transformed weights are four times the size. Larger layers tend to have planes too small
  /// to use them, so a block of theirs transforms each panel for itself.
  bool stores_terms() const {
    const std::int64_t filters = next_multiple(terms.columns().total(), terms.micro_kernel().lanes);
    return can_repay() && channels * filters <= std::int64_t{256} * 256;
  }

  /// Makes a panel of the terms from that of the taps. It is all NaN if the filters do not suit the
  /// method.
  void transform(std::int64_t panel, const std::byte* packed, float* target) const {
    const simd::WinogradRoutines& routines = simd::winograd_routines();
    const float* rows = taps.unpack(panel, packed, target);
    const std::int64_t count = channels * taps.width(panel);

    if (routines.suits_filters({taps.depth(), taps.width(panel)}, rows)) {
      routines.transform_filters(rows, count, target);
    } else {
      std::fill_n(target, simd::winograd_terms * count, std::numeric_limits<float>::quiet_NaN());
    }
  }

  std::int64_t channels;

  /// Of the depths [tap, channel] and [term, channel].
  Panels taps;
  Panels terms;
};

}  // namespace headrace::cpu
