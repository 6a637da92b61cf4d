#include "cpu/dynamic_quantize.h"

#include <algorithm>
#include <array>

namespace headrace::cpu {
namespace {

enum Output : std::uint8_t { bytes, scales, zero_points };

/// Mostly the division's.
constexpr double cycles_per_element = 0.7;

std::span<const float> numbers_in(const Launch& launch, Range range) {
  return {launch.input<float>(0) + range.first, static_cast<std::size_t>(range.count)};
}

}  // namespace

DynamicQuantizeKernel::DynamicQuantizeKernel(const NoParameters& /*parameters*/,
                                             const Operands& operands)
    : routines_(&simd::quantize_routines()),
      elements_(operands.input(0).element_count(), cycles_per_element, operands.threads,
                cache_line_bytes) {}

simd::Interval DynamicQuantizeKernel::find_range(const Launch& launch) const {
  const std::span intervals(reinterpret_cast<simd::Interval*>(launch.workspace),
                            elements_.threads());
  std::ranges::fill(intervals, simd::Interval());

  elements_.run([&](Range range, int slot) {
    intervals[slot] = routines_->widen(intervals[slot], numbers_in(launch, range));
  });

  simd::Interval whole;
  for (const simd::Interval& part : intervals) {
    whole = routines_->widen(whole, std::array{part.lowest, part.highest});
  }
  return whole;
}

void DynamicQuantizeKernel::launch(const Launch& launch) const {
  const simd::Interval interval = find_range(launch);
  const float width = interval.highest - interval.lowest;
  const float scale = width == 0 ? 1 : width / 255;

  std::uint8_t zero_point = 0;
  routines_->quantize(std::array{-interval.lowest}, scale, 0, &zero_point);
  *launch.output<float>(scales) = scale;
  *launch.output<std::uint8_t>(zero_points) = zero_point;

  elements_.run([&](Range range, int /*slot*/) {
    routines_->quantize(numbers_in(launch, range), scale, zero_point,
                        launch.output<std::uint8_t>(bytes) + range.first);
  });
}

}  // namespace headrace::cpu
