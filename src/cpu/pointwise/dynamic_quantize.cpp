#include "cpu/pointwise/dynamic_quantize.h"

#include <algorithm>
#include <array>

#include "cpu/tiles/tile_routines.h"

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
    : widen_(simd::widen_routine()),
      quantize_(function_routine(Function::quantize, DataType::uint8)),
      elements_(operands.input(0).element_count(), cycles_per_element, operands.threads,
                cache_line_bytes) {}

simd::Interval DynamicQuantizeKernel::find_range(const Launch& launch) const {
  const std::span intervals(reinterpret_cast<simd::Interval*>(launch.workspace),
                            elements_.threads());
  std::ranges::fill(intervals, simd::Interval());

  elements_.within(launch.share).run([&](Range range, int slot) {
    intervals[slot] = widen_(intervals[slot], numbers_in(launch, range));
  });

  simd::Interval whole;
  for (const simd::Interval& part : intervals) {
    whole = widen_(whole, std::array{part.lowest, part.highest});
  }
  return whole;
}

void DynamicQuantizeKernel::quantize(std::span<const float> numbers, float scale, float zero_point,
                                     std::byte* target) const {
  const auto row_of = [](const float* first, std::int64_t stride) {
    return ConstTile{reinterpret_cast<const std::byte*>(first), 0, stride};
  };
  const std::array operands = {row_of(numbers.data(), float_bytes), row_of(&scale, 0),
                               row_of(&zero_point, 0)};
  quantize_({1, std::ssize(numbers)}, operands.data(), {target, 0, 1});
}

void DynamicQuantizeKernel::launch(const Launch& launch) const {
  const simd::Interval interval = find_range(launch);
  const float width = interval.highest - interval.lowest;
  const float scale = width == 0 ? 1 : width / 255;

  *launch.output<float>(scales) = scale;
  quantize(std::array{-interval.lowest}, scale, 0, launch.output(zero_points));
  const float zero_point = *launch.output<std::uint8_t>(zero_points);

  elements_.within(launch.share).run([&](Range range, int /*slot*/) {
    quantize(numbers_in(launch, range), scale, zero_point, launch.output(bytes) + range.first);
  });
}

}  // namespace headrace::cpu
