#include "cpu/gemm/formats/panels.h"

#include <algorithm>
#include <array>
#include <bit>

#include "cpu/gemm/microkernels/subnormals.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

float step_of_pair(float pair, std::int64_t step) {
  const auto bits = std::bit_cast<std::uint32_t>(pair);
  return std::bit_cast<float>(step % 2 == 0 ? bits << 16 : bits & 0xffff0000);
}

}  // namespace

Panels::Panels(std::int64_t depth, std::int64_t columns, const simd::MicroKernel& micro_kernel)
    : micro_kernel_(&micro_kernel),
      rounding_(micro_kernel.rounding),
      copy_(copy_routine(float_bytes)),
      depth_(depth),
      columns_(columns, micro_kernel.panel_columns) {}

void Panels::pack(std::int64_t panel, const ConstTile& matrix, float* packed) const {
  const Range columns = columns_[panel];
  float* start = packed + offset(panel);
  if (rounding_ != nullptr) {
    pack_rounded(panel, matrix.from(0, columns.first), start);
    return;
  }

  // The padding reaches no result, but subnormal numbers in it would slow the product down.
  if (columns.count < width(panel)) {
    std::fill_n(start, depth_ * width(panel), 0.0F);
  }
  copy_({depth_, columns.count}, matrix.from(0, columns.first), float_tile(start, width(panel)));
}

void Panels::pack_rounded(std::int64_t panel, const ConstTile& steps, float* start) const {
  constexpr std::int64_t block_steps = 32;
  const std::int64_t columns = columns_[panel].count;
  const std::int64_t words = width(panel);

  alignas(cache_line_bytes) std::array<float, block_steps * simd::most_panel_columns> block;
  if (columns < words) {
    std::fill_n(block.begin(), block_steps * words, 0.0F);
  }

  for (std::int64_t first = 0; first < depth_; first += block_steps) {
    const std::int64_t count = std::min(block_steps, depth_ - first);
    copy_({count, columns}, steps.from(first, 0), float_tile(block.data(), words));
    rounding_->pair_steps({count, words}, block.data(), start + first / 2 * words);
  }
  std::fill(start + divide_up(depth_, 2) * words, start + rows_for(depth_) * words, 0.0F);
}

void Panels::flush_negligible(std::int64_t panel, float* packed) const {
  // The instructions for bfloat16 take subnormal numbers for zero by themselves.
  if (rounding_ == nullptr) {
    simd::flush_negligible_weights({depth_, width(panel)},
                                   float_tile(packed + offset(panel), width(panel)));
  }
}

const float* Panels::unpack(std::int64_t panel, const float* packed, float* scratch) const {
  const float* start = packed + offset(panel);
  if (rounding_ == nullptr) {
    return start;
  }

  const std::int64_t words = width(panel);
  for (std::int64_t step = 0; step < depth_; ++step) {
    const float* pairs = start + step / 2 * words;
    std::transform(pairs, pairs + words, scratch + step * words,
                   [step](float pair) { return step_of_pair(pair, step); });
  }
  return scratch;
}

std::int64_t Panels::left_words(Extent extent) const {
  if (rounding_ == nullptr) {
    return 0;
  }
  const std::int64_t row_multiple = micro_kernel_->uses_matrix_unit ? micro_kernel_->tile_rows : 1;
  return next_multiple(extent.rows, row_multiple) * left_stride(extent.columns);
}

}  // namespace headrace::cpu
