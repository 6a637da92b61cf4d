#include "cpu/gemm/microkernels/nbits_dots.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/microkernels/nbits_dots.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/block_panel-inl.h"
#include "cpu/gemm/microkernels/register_tiles-inl.h"
#include "cpu/simd/dot_product-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

#if HEADRACE_HAS_DOT_PRODUCT

constexpr std::int64_t block_vectors = quantized_row_block / lanes;

/// `part_at(first)` is how much of the vector that begins there exists.
template <class PartAt>
HWY_INLINE void quantize_block(const float* numbers, const PartAt& part_at, RowBlock& block) {
  // As integers, sizes order with NaN above infinity. The least keeps the scale a normal number.
  IntegerVector largest = hn::BitCast(Integers(), splat(0x1p-119F));

  Vectors<block_vectors> vectors;
#pragma GCC unroll 8
  for (std::int64_t index = 0; index < block_vectors; ++index) {
    vectors[index] = load(numbers + index * lanes, part_at(index * lanes));
    largest = hn::Max(largest, hn::BitCast(Integers(), hn::Abs(vectors[index])));
  }

  const Vector limit = hn::BitCast(Floats(), hn::MaxOfLanes(Integers(), largest));
  const Vector to_steps = splat(127) / limit;

  IntegerVector sums = splat_integer(0);
#pragma GCC unroll 8
  for (std::int64_t index = 0; index < block_vectors; ++index) {
    const IntegerVector steps = truncate(round(vectors[index] * to_steps));
    store_elements(steps, &block.numbers[index * lanes]);
    sums -= steps;
  }

  // Infinity times zero is NaN.
  block.scale = hn::GetLane(hn::MulAdd(limit, splat(0), limit * splat(1.0F / 127)));
  block.negated_sum = hn::GetLane(hn::SumOfLanes(Integers(), sums));
}

void quantize_rows(Extent extent, const ConstTile& rows, std::int64_t bits, const Tile& target) {
  const hn::FixedTag<std::int8_t, 16> sixteen;
  const std::int64_t per_byte = 8 / bits;

  std::array<std::int8_t, 16> places{};
  for (std::int64_t place = 0; place < std::ssize(places); ++place) {
    const std::int64_t within = place % (4 * per_byte);
    places[place] = static_cast<std::int8_t>(place - within + within % 4 * per_byte + within / 4);
  }
  const auto order = hn::LoadU(sixteen, places.data());

  const std::int64_t whole = extent.columns / quantized_row_block;
  const std::int64_t rest = extent.columns % quantized_row_block;

  for (std::int64_t row = 0; row < extent.rows; ++row) {
    const auto* numbers = rows.row<float>(row);
    const std::span blocks(target.row<RowBlock>(row), whole + (rest > 0 ? 1 : 0));

    for (RowBlock& block : blocks.first(whole)) {
      quantize_block(numbers, [](std::int64_t /*first*/) { return Whole(); }, block);
      numbers += quantized_row_block;
    }
    if (rest > 0) {
      quantize_block(
          numbers, [&](std::int64_t first) HWY_ATTR { return lanes_between(0, rest - first); },
          blocks.back());
    }

    for (RowBlock& block : blocks) {
      for (std::int8_t* some : {block.numbers.data(), &block.numbers[16]}) {
        hn::StoreU(hn::TableLookupBytes(hn::LoadU(sixteen, some), order), sixteen, some);
      }
    }
  }
}

// The ways to add four products of a block to each lane. `weights` are unsigned, less `shift`.
// Unless it `has_whole_sums`, a lane holds two sums of 16 bits.

template <std::int64_t bits>
struct ByDotProducts {
  static constexpr std::int32_t shift = DotProduct::takes_signed_rows && bits == 8 ? 128 : 0;
  static constexpr bool has_whole_sums = true;

  static HWY_INLINE Vector add(Vector sums, Vector weights, Vector factor) {
    return DotProduct::add(sums, weights, factor);
  }
};

#if HWY_ARCH_X86

/// `vpmaddubsw` saturates at 16 bits, which hold all of a block's products with weights of 4 bits.
/// Those of 8 bits are taken as two such. It is in assembly, since GCC would reorder the additions
/// and spill the sums.
template <std::int64_t bits>
struct ByPairs {
  static constexpr std::int32_t shift = 0;
  static constexpr bool has_whole_sums = bits == 8;

  static HWY_INLINE Vector add(Vector sums, Vector weights, Vector factor) {
    if constexpr (bits < 8) {
      auto raw = sums.raw;
      decltype(raw) pairs;
      asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
                   : "+v"(raw), "=&v"(pairs)
                   : "v"(weights.raw), "v"(factor.raw));
      return Vector{raw};
    } else {
      const auto of_nibbles = [&](IntegerVector words) HWY_ATTR {
        const Vector nibbles = hn::BitCast(Floats(), words & splat_integer(0x0f0f0f0f));
        return hn::BitCast(Integers(), join_halves(ByPairs<4>::add(splat(0), nibbles, factor)));
      };
      const IntegerVector words = hn::BitCast(Integers(), weights);
      return in_register(
          hn::BitCast(Floats(), hn::BitCast(Integers(), sums) + of_nibbles(words) +
                                    hn::ShiftLeft<4>(of_nibbles(hn::ShiftRight<4>(words)))));
    }
  }

  static HWY_INLINE Vector join_halves(Vector sums) {
    auto raw = sums.raw;
    asm("vpmaddwd %1, %0, %0" : "+v"(raw) : "v"(splat_integer(0x00010001).raw));
    return Vector{raw};
  }
};

#endif

/// A tile's integer sums are in registers, and its float totals in the first-level cache. The
/// weights are unpacked as they are read, which on Zen takes only units that would be idle.
template <class Products, std::int64_t bits, std::int64_t rows>
class BlockTile {
 public:
  /// Adds a block of the rows, which are `stride` bytes apart.
  HWY_INLINE static void add(const BlockFormat& format, const std::byte* parameters,
                             const std::int32_t* words, const std::byte* left, std::int64_t stride,
                             float* totals) {
    std::array<const RowBlock*, rows> blocks;
#pragma GCC unroll 8
    for (std::int64_t row = 0; row < rows; ++row) {
      blocks[row] = reinterpret_cast<const RowBlock*>(left + row * stride);
      keep_in_register(blocks[row]);
    }

    Vectors<rows * tile_vectors> sums;
    Tile::fill(sums, 0);
    if constexpr (Products::has_whole_sums) {
      subtract_zero_points(sums, format, parameters, blocks);
    }

#pragma GCC unroll 8
    for (std::int64_t step = 0; step < quantized_row_block / 4; ++step) {
      add_step(sums, words, blocks, step);
    }

    if constexpr (!Products::has_whole_sums) {
      Tile::for_each(sums, [](Vector& sum, std::int64_t /*index*/)
                               HWY_ATTR { sum = Products::join_halves(sum); });
      subtract_zero_points(sums, format, parameters, blocks);
    }

#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < tile_vectors; ++vector) {
      const Vector scales = in_register(load_scales(format, parameters, vector * lanes));

#pragma GCC unroll 8
      for (std::int64_t row = 0; row < rows; ++row) {
        const Vector sum =
            hn::ConvertTo(Floats(), hn::BitCast(Integers(), sums[row * tile_vectors + vector]));
        float* total = totals + row * panel_columns + vector * lanes;
        store(hn::MulAdd(sum * splat(blocks[row]->scale), scales, load(total)), total);
      }
    }
  }

 private:
  using Tile = SumTile<rows, tile_vectors>;

  HWY_INLINE static void subtract_zero_points(Vector* sums, const BlockFormat& format,
                                              const std::byte* parameters,
                                              const std::array<const RowBlock*, rows>& blocks) {
    const auto subtract = [&](const auto& zero_points_at) HWY_ATTR {
      Tile::for_each(sums, [&](Vector& sum, std::int64_t index) HWY_ATTR {
        const IntegerVector zero_points =
            zero_points_at(index % tile_vectors * lanes) - splat_integer(Products::shift);
        const IntegerVector term =
            zero_points * splat_integer(blocks[index / tile_vectors]->negated_sum);
        sum = hn::BitCast(Floats(), hn::BitCast(Integers(), sum) + term);
      });
    };

    // The default is a constant, so that a row's vectors share their term.
    if (format.has_zero_points) {
      subtract([&](std::int64_t column)
                   HWY_ATTR { return load_zero_points(format, parameters, column); });
    } else {
      subtract([](std::int64_t /*column*/) HWY_ATTR { return splat_integer(1 << (bits - 1)); });
    }
  }

  HWY_INLINE static void add_step(Vector* sums, const std::int32_t* words,
                                  const std::array<const RowBlock*, rows>& blocks,
                                  std::int64_t step) {
    constexpr std::int64_t per_byte = 8 / bits;
    constexpr auto mask = static_cast<std::int32_t>(((1U << bits) - 1) * 0x01010101U);
    constexpr auto flip = static_cast<std::int32_t>(Products::shift * 0x01010101U);

    // Loaded again for each step, so that no register holds them meanwhile.
    keep_in_register(words);

    Vectors<tile_vectors> weights;
#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < tile_vectors; ++vector) {
      const IntegerVector word =
          load_elements(words + step / per_byte * panel_columns + vector * lanes);
      const IntegerVector shifted =
          hn::ShiftRightSame(word, static_cast<int>(step % per_byte * bits));
      weights[vector] =
          hn::BitCast(Floats(), (shifted & splat_integer(mask)) ^ splat_integer(flip));
    }

#pragma GCC unroll 8
    for (std::int64_t row = 0; row < rows; ++row) {
      const Vector factor =
          splat_word(reinterpret_cast<const std::byte*>(&blocks[row]->numbers[4 * step]));
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < tile_vectors; ++vector) {
        Vector& sum = sums[row * tile_vectors + vector];
        sum = Products::add(sum, weights[vector], factor);
      }
    }
  }
};

template <class Products, std::int64_t bits, std::int64_t rows>
HWY_FLATTEN void multiply_tile(const BlockPanel& panel, const PanelProduct& product,
                               std::int64_t first_row, Prefetcher& upcoming, float* totals) {
  const BlockFormat format = panel.format;
  const std::int64_t stride = product.left.stride;
  const std::byte* left = product.left.from(first_row, 0).data;
  const std::byte* next = panel.blocks;
  Prefetcher prefetcher = upcoming;

  // A loop would become `rep stos`, which is slow to start.
#pragma GCC unroll 24
  for (std::int64_t index = 0; index < rows * tile_vectors; ++index) {
    store(in_register(splat(0)), totals + index * lanes);
  }

  for (std::int64_t rest = product.depth; rest > 0;) {
    const std::byte* parameters = next;
    next += panel_columns * format.parameter_bytes();

    for (const std::int64_t end = std::max<std::int64_t>(rest - format.block_size, 0); rest > end;
         rest -= quantized_row_block) {
      prefetcher.pass_round();
      BlockTile<Products, bits, rows>::add(
          format, parameters, reinterpret_cast<const std::int32_t*>(next), left, stride, totals);
      next += panel_columns * quantized_row_block * bits / 8;
      left += sizeof(RowBlock);
    }
  }
  upcoming = prefetcher;
}

template <template <std::int64_t> class Products, std::size_t... index>
constexpr auto list_block_tiles(std::index_sequence<index...> /*unused*/) {
  return std::array{multiply_tile<Products<(2 << index / tile_rows)>, (2 << index / tile_rows),
                                  index % tile_rows + 1>...};
}

template <template <std::int64_t> class Products>
void multiply(const BlockPanel& panel, const PanelProduct& product) {
  static constexpr auto tiles =
      list_block_tiles<Products>(std::make_index_sequence<3 * tile_rows>());
  const auto* of_height = &tiles[panel.format.bits / 4 * tile_rows];

  const std::int64_t rows = product.extent.rows;
  const std::int64_t rounds =
      divide_up(rows, tile_rows) * divide_up(product.depth, quantized_row_block);
  Prefetcher upcoming{product.upcoming.start,
                      rounds > 0 ? divide_up(product.upcoming.bytes, rounds) : 0};

  const Finisher finisher(product);
  alignas(cache_line_bytes) std::array<float, tile_rows * panel_columns> totals;

  for (std::int64_t first = 0; first < rows; first += tile_rows) {
    const std::int64_t count = std::min(tile_rows, rows - first);
    of_height[count - 1](panel, product, first, upcoming, totals.data());
    finisher.finish({first, count}, float_tile(totals.data(), panel_columns));
  }
}

std::span<const NBitsDots> find_nbits_dots() {
  static constexpr std::array all = {
      NBitsDots{quantize_rows, multiply<ByDotProducts>},
#if HWY_ARCH_X86
      NBitsDots{quantize_rows, multiply<ByPairs>},
#endif
  };
  return std::span(all).subspan(DotProduct::is_available() ? 0 : 1);
}

#else

std::span<const NBitsDots> find_nbits_dots() {
  return {};
}

#endif

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_nbits_dots);

std::span<const NBitsDots> nbits_dots() {
  return HWY_DYNAMIC_DISPATCH(find_nbits_dots)();
}

}  // namespace headrace::cpu::simd
#endif
