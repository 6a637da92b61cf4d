#include "cpu/gemm/formats/panels.h"

#include <algorithm>
#include <array>
#include <bit>

#include "cpu/gemm/microkernels/subnormals.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

float step_of_pair(std::uint32_t pair, std::int64_t step) {
  return std::bit_cast<float>(step % 2 == 0 ? pair << 16 : pair & 0xffff0000);
}

}  // namespace

Panels::Panels(std::int64_t depth, std::int64_t columns, const simd::MicroKernel& micro_kernel)
    : micro_kernel_(&micro_kernel),
      rounding_(micro_kernel.rounding),
      copy_(copy_routine(float_bytes)),
      depth_(depth),
      columns_(columns, micro_kernel.panel_columns) {}

void Panels::pack_steps(std::int64_t panel, Range steps, const ConstTile& matrix,
                        std::byte* start) const {
  const Range columns = columns_[panel];
  const ConstTile source = matrix.from(steps.first, columns.first);
  const std::int64_t words = width(panel);
  const Tile rows{start, words * word_bytes, word_bytes};

  // The padding reaches no result, but subnormal numbers in it would slow the product down.
  const auto copy_padded = [&](Range some, const Tile& target) {
    if (columns.count < words) {
      std::fill_n(target.row<float>(0), some.count * words, 0.0F);
    }
    copy_({some.count, columns.count}, source.from(some.first, 0), target);
  };

  if (rounding_ == nullptr) {
    copy_padded({0, steps.count}, rows);
    return;
  }

  constexpr std::int64_t block_steps = 32;
  alignas(cache_line_bytes) std::array<float, block_steps * simd::most_panel_columns> block;

  for (std::int64_t first = 0; first < steps.count; first += block_steps) {
    const std::int64_t count = std::min(block_steps, steps.count - first);
    copy_padded({first, count}, float_tile(block.data(), words));
    rounding_->pair_steps({count, words}, block.data(), rows.row<std::byte>(first / 2));
  }
  std::fill(rows.row<std::byte>(divide_up(steps.count, 2)),
            rows.row<std::byte>(rows_for(steps.count)), std::byte{0});
}

void Panels::flush_negligible(std::int64_t panel, std::byte* packed) const {
  // The instructions for bfloat16 take subnormal numbers for zero by themselves.
  if (rounding_ == nullptr) {
    simd::flush_negligible_weights(
        {depth_, width(panel)},
        float_tile(reinterpret_cast<float*>(packed + byte_offset(panel)), width(panel)));
  }
}

const float* Panels::unpack(std::int64_t panel, const std::byte* packed, float* scratch) const {
  const std::int64_t words = width(panel);
  const ConstTile rows{packed + byte_offset(panel), words * word_bytes, word_bytes};
  if (rounding_ == nullptr) {
    return rows.row<float>(0);
  }

  for (std::int64_t step = 0; step < depth_; ++step) {
    const auto* pairs = rows.row<std::uint32_t>(step / 2);
    std::transform(pairs, pairs + words, scratch + step * words,
                   [step](std::uint32_t pair) { return step_of_pair(pair, step); });
  }
  return scratch;
}

}  // namespace headrace::cpu
