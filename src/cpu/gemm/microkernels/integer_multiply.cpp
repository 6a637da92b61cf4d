#include "cpu/gemm/microkernels/integer_multiply.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/microkernels/integer_multiply.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/byte_rows-inl.h"
#include "cpu/gemm/microkernels/post_ops-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// What differs between the tiles of a product.
struct TileOperands {
  const std::int32_t* left;

  /// Dense rows of a panel's width.
  std::int32_t* sums;

  /// Each turn prefetches a line, `pace` bytes after the last.
  const std::byte* ahead;
  std::int64_t pace;
};

/// For each of a panel's columns.
struct ColumnTerms {
  /// Made unsigned.
  std::array<std::int32_t, panel_columns> zero_points{};
  std::array<std::int32_t, panel_columns> bias{};
};

template <class Method>
std::int64_t turns_of(std::int64_t depth) {
  return divide_up(depth, Method::turn_words * steps_per_word);
}

template <class Method, std::int64_t rows>
void multiply_tile(const IntegerProduct& product, const ColumnTerms& terms, TileOperands tile) {
  const std::int64_t left_stride = product.left_stride;
  const std::int32_t* weights = product.panel + panel_columns;

  // The sums begin with the bias, less what the zero points take off.
  IntegerVectors<rows * tile_vectors> sums;
#pragma GCC unroll 24
  for (std::int64_t index = 0; index < rows * tile_vectors; ++index) {
    const std::int32_t* header = tile.left + index / tile_vectors * left_stride;
    const std::int64_t column = index % tile_vectors * lanes;
    sums[index] = load_elements(terms.bias.data() + column) -
                  splat_integer(header[row_zero_point]) * load_elements(product.panel + column) -
                  splat_integer(header[row_sum]) * load_elements(terms.zero_points.data() + column);
  }

  const std::int32_t* factors = tile.left + header_words;
  const std::int32_t* end = factors + turns_of<Method>(product.depth) * Method::turn_factors;

  for (const std::int32_t* panel = weights; factors != end; factors += Method::turn_factors) {
    __builtin_prefetch(tile.ahead, 0, 2);
    tile.ahead += tile.pace;

    Method::template add_turn<rows>(sums, factors, left_stride, panel);
    panel += Method::turn_words * panel_columns;
  }

  if constexpr (Method::has_extra_turns) {
#pragma GCC unroll 6
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int32_t* turn = end + row * left_stride;
      for (std::int32_t count = tile.left[row * left_stride + row_extra_turns]; count > 0;
           --count) {
        Method::template add_turn<1>(sums + row * tile_vectors, turn + 1, 0,
                                     weights + turn[0] * panel_columns);
        turn += 1 + Method::turn_factors;
      }
    }
  }

#pragma GCC unroll 24
  for (std::int64_t index = 0; index < rows * tile_vectors; ++index) {
    store_elements(sums[index], tile.sums + index * lanes);
  }
}

template <class Method, std::size_t... index>
constexpr auto list_tiles(std::index_sequence<index...> /*unused*/) {
  return std::array{multiply_tile<Method, index + 1>...};
}

/// Takes sums from the tile that begins at `row` to the result, from `column` on. All methods share
/// this, since the steps of an epilogue are long to compile.
template <std::int64_t rows, std::int64_t vectors, class Last>
HWY_INLINE void finish_sums(const IntegerProduct& product, const std::int32_t* sums,
                            std::int64_t row, std::int64_t column, Last last) {
  Vectors<rows * vectors> results;
#pragma GCC unroll 24
  for (std::int64_t index = 0; index < rows * vectors; ++index) {
    const IntegerVector sum = load_elements(sums + index * lanes);
    results[index] =
        product.gives_floats ? hn::ConvertTo(Floats(), sum) : hn::BitCast(Floats(), sum);
  }

  const SumTile<rows, vectors, Last> tile{last};
  tile.apply(results, product.post_ops.from(row, column));
  tile.write(results, product.result + row * product.result_stride + column, product.result_stride);
}

HWY_NOINLINE void finish_rows(const IntegerProduct& product, const std::int32_t* sums, Range rows) {
  const std::int64_t columns = product.extent.columns;
  std::int64_t row = rows.first;

  for (; columns == panel_columns && row + 2 <= rows.end(); row += 2, sums += 2 * panel_columns) {
    finish_sums<2, tile_vectors>(product, sums, row, 0, Whole());
  }
  for (; row < rows.end(); ++row, sums += panel_columns) {
    for (std::int64_t column = 0; column < columns; column += lanes) {
      finish_sums<1, 1>(product, sums + column, row, column, lanes_between(0, columns - column));
    }
  }
}

ColumnTerms terms_of(const IntegerProduct& product) {
  const IntegerVector flip = splat_integer(product.right_is_signed ? sign_bit : 0);
  const std::int64_t columns = product.extent.columns;

  ColumnTerms terms;
  for (std::int64_t column = 0; column < columns; column += lanes) {
    const IntegerVector given = load_elements<std::uint8_t>(
        product.right_zero_points.from(0, column), std::min(lanes, columns - column));
    store_elements(given ^ flip, terms.zero_points.data() + column);
  }
  if (product.bias != nullptr) {
    std::copy_n(product.bias, columns, terms.bias.begin());
  }
  return terms;
}

template <class Method>
void multiply(const IntegerProduct& product) {
  constexpr std::int64_t tile_rows = Method::tile_rows;
  static constexpr auto tiles = list_tiles<Method>(std::make_index_sequence<tile_rows>());

  const std::int64_t rows = product.extent.rows;
  const ColumnTerms terms = terms_of(product);

  const std::int64_t turns = turns_of<Method>(product.depth);
  const std::int64_t requests = std::max<std::int64_t>(turns * divide_up(rows, tile_rows), 1);
  const std::int64_t pace = std::min(divide_up(product.upcoming.bytes, requests), cache_line_bytes);
  const std::byte* ahead = product.upcoming.start;

  for (std::int64_t row = 0; row < rows;) {
    // The last two tiles share their rows, since a very low one would wait for its own sums.
    const std::int64_t remaining = rows - row;
    const std::int64_t height =
        remaining <= tile_rows ? remaining : std::min(tile_rows, (remaining + 1) / 2);

    alignas(cache_line_bytes) std::array<std::int32_t, tile_rows * panel_columns> sums;
    tiles[height - 1](product, terms,
                      {product.left + row * product.left_stride, sums.data(), ahead, pace});
    finish_rows(product, sums.data(), {row, height});

    ahead += pace * turns;
    row += height;
  }
}

template <class Products>
constexpr IntegerMicroKernel by_words(std::string_view name) {
  return {name,
          panel_columns,
          row_words<Products>,
          prepare_row<Products>,
          multiply<ByWords<Products>>,
          !std::is_same_v<Products, PlainProducts>};
}

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

void prepare_small_or_widened(const ByteRow& row, std::int32_t* prepared) {
  if (!SmallRowWriter(row, prepared).write()) {
    prepare_row<WidenedProducts>(row, prepared);
  }
}

/// Takes each run of rows by the method that they were prepared for.
void multiply_small_or_widened(const IntegerProduct& product) {
  const auto is_small = [&](std::int64_t row) {
    return product.left[row * product.left_stride + row_extra_turns] >= 0;
  };

  for (std::int64_t first = 0, end = 0; first < product.extent.rows; first = end) {
    while (end < product.extent.rows && is_small(end) == is_small(first)) {
      ++end;
    }

    IntegerProduct run = product;
    run.extent.rows = end - first;
    run.left += first * product.left_stride;
    run.result += first * product.result_stride;
    run.post_ops = product.post_ops.from(first, 0);
    (is_small(first) ? multiply<BySmallSums> : multiply<ByWords<WidenedProducts>>)(run);
  }
}

std::span<const IntegerMicroKernel> find_integer_micro_kernels() {
  static constexpr std::array all = {
      by_words<VnniProducts>("VNNI"),
      IntegerMicroKernel{"small sums", panel_columns, row_words<WidenedProducts>,
                         prepare_small_or_widened, multiply_small_or_widened},
      by_words<PlainProducts>("plain"),
  };
  static const bool has_vnni = VnniProducts::is_available();
  return std::span(all).subspan(has_vnni ? 0 : 1);
}

#else

std::span<const IntegerMicroKernel> find_integer_micro_kernels() {
  static constexpr std::array all = {by_words<PlainProducts>("plain")};
  return all;
}

#endif

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_integer_micro_kernels);

std::span<const IntegerMicroKernel> integer_micro_kernels() {
  return HWY_DYNAMIC_DISPATCH(find_integer_micro_kernels)();
}

}  // namespace headrace::cpu::simd
#endif
