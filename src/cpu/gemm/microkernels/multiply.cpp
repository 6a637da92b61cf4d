#include "cpu/gemm/microkernels/multiply.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/microkernels/multiply.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/register_tiles-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

struct FloatProducts {
  static constexpr std::int64_t parts = 1;
  static constexpr bool has_integer_sums = false;

  static HWY_INLINE Vector weights(Vector words, std::int64_t /*part*/) { return words; }

  static HWY_INLINE Vector add(Vector sums, Vector factor, Vector weights) {
    return accumulate(sums, factor, weights);
  }

  /// Faster tiles of that height, if the product is of the usual kind. Else null.
  static TilesRoutine special_tiles(const PanelProduct& product, std::int64_t height,
                                    const Prefetcher& upcoming);
};

/// As `multiply_tiles`, for whole vectors and two prefetches a round, and with fewer decisions in
/// each tile. At a depth of 16 those took a third of the instructions.
template <std::int64_t rows, std::int64_t vectors, bool has_pieces>
void multiply_usual_tiles(const PanelProduct& product, Range range, Prefetcher& upcoming,
                          const Finisher* /*finisher*/) {
  constexpr std::int64_t width = vectors * lanes;
  const SumTile<rows, vectors, Whole> tile{};
  const UsualPostOps post_ops(product.post_ops);

  const std::int64_t stride = product.result.row_stride / float_bytes;
  float* result = product.result.row<float>(range.first);
  const std::byte* next_row = product.left.from(range.first, 0).data;

  const auto* first_step = reinterpret_cast<const float*>(product.panel);
  const float* panel_end = first_step + product.depth * width;
  const std::int64_t piece_words = has_pieces ? product.left.piece_bytes / word_bytes : 0;
  const std::int64_t first_piece =
      has_pieces ? std::min(piece_words - product.left.skipped / word_bytes, product.depth)
                 : product.depth;

  // With nothing to prefetch, asking for what is there anyway costs less than a test.
  const std::int64_t half_round = (upcoming.round_bytes + 1) / 2;
  const std::byte* ahead = half_round == 0 ? product.panel : upcoming.ahead;

  for (std::int64_t first = range.first; first < range.end(); first += rows) {
    if (product.result_lead) {
      prefetch_tile<rows, vectors>(result + *product.result_lead * stride, stride);
      if (post_ops.residual() != nullptr) {
        prefetch_tile<rows, vectors>(
            post_ops.residual() + (first + *product.result_lead) * post_ops.residual_stride(),
            post_ops.residual_stride());
      }
    }

    Vectors<rows * vectors> sums;
    tile.fill(sums, 0);

    const float* panel = first_step;
    for (std::int64_t piece = 0, steps = first_piece; panel != panel_end; ++piece) {
      std::array<const std::byte*, rows> left;
      if constexpr (has_pieces) {
        left = find_rows<rows>(product.left, first, piece);
      } else {
#pragma GCC unroll 8
        for (const std::byte*& row : left) {
          row = next_row;
          next_row += product.left.stride;
          keep_in_register(next_row);
        }
      }

      const float* rounds_end = panel + (steps & -round_steps) * width;
      const float* piece_end = has_pieces ? panel + steps * width : panel_end;
      while (panel != rounds_end) {
        __builtin_prefetch(ahead, 0, 2);
        __builtin_prefetch(ahead + half_round, 0, 2);
        ahead += 2 * half_round;
        add_steps<FloatProducts, round_steps, rows, vectors>(sums, left, panel);
      }
      while (panel != piece_end) {
        add_steps<FloatProducts, 1, rows, vectors>(sums, left, panel);
      }
      steps = std::min(piece_words, (panel_end - panel) / width);
    }

    if (product.accumulates) {
      tile.template combine_rows<add>(sums, result, stride);
    }
    post_ops.apply(tile, sums, first, 0);
    tile.write(sums, result, stride);
    result += rows * stride;
  }
  upcoming.ahead = ahead;
}

/// For dense rows, and for rows in pieces.
template <std::int64_t rows, std::int64_t vectors>
constexpr std::array usual_tiles = {multiply_usual_tiles<rows, vectors, false>,
                                    multiply_usual_tiles<rows, vectors, true>};

TilesRoutine FloatProducts::special_tiles([[maybe_unused]] const PanelProduct& product,
                                          [[maybe_unused]] std::int64_t height,
                                          [[maybe_unused]] const Prefetcher& upcoming) {
  if constexpr (!is_baseline) {
    static constexpr auto tall_tiles = []<std::size_t... index>(std::index_sequence<index...>) {
      return std::array{usual_tiles<tall_rows(index + 1), index + 1>...};
    }(std::make_index_sequence<tile_vectors>());

    const std::int64_t vectors = product.extent.columns / lanes;
    const std::size_t kind = product.left.starts == nullptr ? 0 : 1;

    if (product.extent.columns % lanes != 0 || upcoming.round_bytes > 2 * cache_line_bytes) {
      return nullptr;
    }
    if (height == tall_rows(vectors)) {
      return tall_tiles[vectors - 1][kind];
    }
    if (height == tile_rows - 1 && vectors == tile_vectors) {
      return usual_tiles<tile_rows - 1, tile_vectors>[kind];
    }
  }
  return nullptr;
}

const MicroKernel* find_micro_kernel() {
  static constexpr MicroKernel found = in_registers<FloatProducts>("float32");
  return &found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_micro_kernel);

const MicroKernel& micro_kernel() {
  return *HWY_DYNAMIC_DISPATCH(find_micro_kernel)();
}

}  // namespace headrace::cpu::simd
#endif
