// A panel's product in vector registers.
//
// `Products` says what a word of the panel is: `parts` steps of the depth, of which `weights` picks
// one, and `add` multiplies that by a word of the left operand. Registers hold words of any type as
// float vectors. If it `has_integer_sums`, a finisher takes them to the result, and it may do so
// between the products if those `leave_units_idle`. It may have `special_tiles`.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_REGISTER_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_REGISTER_TILES_INL_H
#undef HEADRACE_CPU_SIMD_REGISTER_TILES_INL_H
#else
#define HEADRACE_CPU_SIMD_REGISTER_TILES_INL_H
#endif

#include <algorithm>
#include <array>
#include <utility>

#include "cpu/gemm/microkernels/finisher-inl.h"
#include "cpu/gemm/microkernels/panel_product-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// A narrow panel leaves registers for more rows, which hide the latency of their few sums. Past 8,
/// the rows' addresses would not fit.
constexpr std::int64_t tall_rows(std::int64_t vectors) {
  return vectors == tile_vectors || is_baseline ? tile_rows : 8;
}

/// The steps of the depth that share one round of counting and prefetching. With one, those took a
/// quarter of all instructions on AVX2.
inline constexpr std::int64_t round_steps = is_baseline ? 1 : 4;

/// The most that a step of the depth prefetches. A low tile waits for memory, and must ask for as
/// much as it uses.
constexpr std::int64_t most_bytes_per_step(std::int64_t rows) {
  return (rows < tile_rows ? 4 : 2) * cache_line_bytes;
}

/// It need not be aligned.
HWY_INLINE Vector splat_word(const std::byte* word) {
  float bits = 0;
  std::memcpy(&bits, word, word_bytes);
  return splat(bits);
}

/// Adds `steps` rows of the panel, and moves the operands on.
template <class Products, std::int64_t steps, std::int64_t rows, std::int64_t vectors>
HWY_INLINE void add_steps(Vector* sums, std::array<const std::byte*, rows>& left,
                          const float*& panel) {
#pragma GCC unroll 8
  for (std::int64_t step = 0; step < steps * Products::parts; ++step) {
    const float* words = panel + step / Products::parts * vectors * lanes;

    Vectors<vectors> weights;
#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      weights[vector] = Products::weights(load(words + vector * lanes), step % Products::parts);
    }

#pragma GCC unroll 8
    for (std::int64_t row = 0; row < rows; ++row) {
      const Vector factor = splat_word(left[row] + step * word_bytes);
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < vectors; ++vector) {
        Vector& sum = sums[row * vectors + vector];
        sum = Products::add(sum, factor, weights[vector]);
      }
    }
  }

  panel += steps * vectors * lanes;
#pragma GCC unroll 8
  for (const std::byte*& row : left) {
    row += steps * Products::parts * word_bytes;
    keep_in_register(row);
  }
}

/// Where some rows begin, or one piece of them.
template <std::int64_t rows>
HWY_INLINE std::array<const std::byte*, rows> find_rows(const LeftRows& left, std::int64_t first,
                                                        std::int64_t piece) {
  std::array<const std::byte*, rows> found;

  if (left.starts == nullptr) {
    found[0] = left.data + first * left.stride;
#pragma GCC unroll 8
    for (std::int64_t row = 1; row < rows; ++row) {
      found[row] = found[row - 1] + left.stride;
    }
  } else {
    const std::byte* const* starts = left.starts + piece * left.stride + first;
    const std::int64_t skipped = piece == 0 ? left.skipped : 0;
#pragma GCC unroll 8
    for (std::int64_t row = 0; row < rows; ++row) {
      found[row] = starts[row] + skipped;
      keep_in_register(found[row]);
    }
  }
  return found;
}

/// Multiplies the rows, which are a multiple of `rows` in number, a tile at a time. Each round
/// also finishes a few earlier rows, if the `Residual` of their requantization is given.
template <class Products, std::int64_t rows, std::int64_t vectors, Residual... residual>
void multiply_tiles(const PanelProduct& product, Range range, Prefetcher& upcoming,
                    const Finisher* finisher) {
  constexpr std::int64_t width = vectors * lanes;
  const SumTile<rows, vectors> tile{
      lanes_between(0, product.extent.columns - (vectors - 1) * lanes)};

  // Rows that come in pieces have a word for each row of the panel.
  const std::int64_t piece_words = product.left.piece_bytes / word_bytes;
  const std::int64_t first_piece =
      std::min(piece_words - product.left.skipped / word_bytes, product.depth);
  Prefetcher prefetcher = upcoming;

  typename SumQueue<rows, vectors>::Storage storage;
  SumQueue<rows, vectors> queue(storage, finisher, range);

  for (std::int64_t first = range.first; first < range.end(); first += rows) {
    // A requantization prefetches for itself.
    if (product.result_lead &&
        (!Products::has_integer_sums || product.result.column_stride == float_bytes)) {
      prefetch_result<rows, vectors>(product, first + *product.result_lead);
    }

    Vectors<rows * vectors> sums;
    if constexpr (Products::has_integer_sums) {
      finisher->begin<rows, vectors>(sums);
    } else {
      tile.fill(sums, 0);
    }

    const auto* panel = reinterpret_cast<const float*>(product.panel);
    std::int64_t remaining = product.depth;

    for (std::int64_t piece = 0, steps = first_piece; steps > 0; ++piece) {
      std::array<const std::byte*, rows> left = find_rows<rows>(product.left, first, piece);
      const float* rounds_end = panel + (steps & -round_steps) * width;
      const float* piece_end = panel + steps * width;

      while (panel != rounds_end) {
        prefetcher.pass_round();
        add_steps<Products, round_steps, rows, vectors>(sums, left, panel);
        (queue.template finish_some<residual>(), ...);
      }
      while (round_steps > 1 && panel != piece_end) {
        add_steps<Products, 1, rows, vectors>(sums, left, panel);
      }

      remaining -= steps;
      steps = std::min(piece_words, remaining);
    }

    if constexpr (Products::has_integer_sums) {
      queue.push(sums);
    } else {
      complete(tile, sums, product, first);
    }
  }
  upcoming = prefetcher;
}

/// The tiles of that height, or for a greater one, the tall tiles.
template <class Products, std::size_t index, std::int64_t vectors = index % tile_vectors + 1,
          std::int64_t height = index / tile_vectors + 1>
constexpr auto tiles_at =
    multiply_tiles<Products, (height > tile_rows ? tall_rows(vectors) : height), vectors>;

template <class Products, std::size_t... index>
constexpr auto list_tiles(std::index_sequence<index...> /*unused*/) {
  return std::array{tiles_at<Products, index>...};
}

using TilesRoutine = void (*)(const PanelProduct& product, Range range, Prefetcher& upcoming,
                              const Finisher* finisher);

/// The tall tiles that finish the rows before them as they go. Null unless there are such.
template <class Products>
TilesRoutine overlapping_tiles(std::int64_t vectors, const Finisher* finisher) {
  TilesRoutine found = nullptr;

  if constexpr (requires { requires Products::leave_units_idle && tile_vectors == 4; }) {
    static constexpr auto for_each_residual = []<std::int64_t width>() {
      return std::array{
          multiply_tiles<Products, tall_rows(width), width, Residual::none>,
          multiply_tiles<Products, tall_rows(width), width, Residual::added>,
          multiply_tiles<Products, tall_rows(width), width, Residual::added_to_bytes>};
    };
    static constexpr std::array tiles = {for_each_residual.template operator()<2>(),
                                         for_each_residual.template operator()<4>()};

    if (vectors % 2 == 0 && finisher->only_requantizes()) {
      found = tiles[vectors / 2 - 1][static_cast<std::size_t>(finisher->requantizer().residual())];
    }
  }
  return found;
}

template <class Products>
void multiply_in_tiles(const PanelProduct& product, const Finisher* finisher) {
  static constexpr auto tiles =
      list_tiles<Products>(std::make_index_sequence<(tile_rows + 1) * tile_vectors>());

  const std::int64_t rows = product.extent.rows;
  const std::int64_t vectors = divide_up(product.extent.columns, lanes);
  const std::int64_t tall = tall_rows(vectors);
  const std::int64_t tall_tiles = tall == tile_rows ? rows / tile_rows : rows / 8;

  Prefetcher upcoming{product.upcoming.start, 0};
  if (product.upcoming.bytes > 0 && product.depth >= round_steps) {
    const std::int64_t rounds =
        product.depth / round_steps * (tall_tiles + (rows > tall_tiles * tall ? 1 : 0));
    upcoming.round_bytes = std::min(divide_up(product.upcoming.bytes, rounds),
                                    round_steps * most_bytes_per_step(rows));
  }

  const auto multiply_rows = [&](std::int64_t height, Range range) {
    if (range.count == 0) {
      return;
    }

    TilesRoutine special =
        height == tall ? overlapping_tiles<Products>(vectors, finisher) : nullptr;
    if constexpr (requires { &Products::special_tiles; }) {
      special = Products::special_tiles(product, height, upcoming);
    }

    const std::size_t index = (std::min(height, tile_rows + 1) - 1) * tile_vectors + vectors - 1;
    (special != nullptr ? special : tiles[index])(product, range, upcoming, finisher);
  };

  // A low tile waits for its own sums: one of 4 rows took a fifth longer for each on AVX2. So
  // several give up one row each, or else the last two share theirs.
  const std::int64_t lowered = (tile_rows - rows % tile_rows) % tile_rows * (tile_rows - 1);
  if (!Products::has_integer_sums && tall == tile_rows && lowered <= rows) {
    multiply_rows(tall, {0, rows - lowered});
    multiply_rows(tall - 1, {rows - lowered, lowered});
    return;
  }

  std::int64_t rest = rows - tall_tiles * tall;
  rest += rest > 0 && rest < 4 && tall_tiles > 0 ? tall : 0;
  const std::int64_t last = rest > tile_rows ? rest / 2 : rest;

  multiply_rows(tall, {0, rows - rest});
  multiply_rows(rest - last, {rows - rest, rest - last});
  multiply_rows(last, {rows - last, last});
}

template <class Products>
void multiply_panel(const PanelProduct& product) {
  if constexpr (Products::has_integer_sums) {
    const Finisher finisher(product);
    multiply_in_tiles<Products>(product, &finisher);
  } else {
    multiply_in_tiles<Products>(product, nullptr);
  }
}

template <class Products>
constexpr MicroKernel in_registers(std::string_view name, const Rounding* rounding = nullptr) {
  return {.name = name,
          .lanes = lanes,
          .tile_rows = tile_rows,
          .panel_columns = panel_columns,
          .multiply = multiply_panel<Products>,
          .rounding = rounding};
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
