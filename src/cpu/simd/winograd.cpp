#include "cpu/simd/winograd.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

// The polynomials are evaluated at 0, ±a, ±b and infinity. With these two, which are nearly
// reciprocal, the error is a fraction of what the textbook's 1 and 2 give, and their powers are
// still exact.
constexpr float a = 0.625F;
constexpr float b = 1.5F;

constexpr std::int64_t most_squares = most_square_vectors * lanes;

/// Rows of the squares of one call, side by side, with room for a last vector to overhang.
template <std::int64_t rows>
using Strip = std::array<std::array<float, square_side * most_squares + lanes>, rows>;

// Each of these three transforms one axis in place. Its values lie `step` apart.

template <std::int64_t step>
HWY_INLINE void transform_taps(Vector* values) {
  const Vector first = values[0];
  const Vector middle = values[step];
  const Vector last = values[2 * step];

  // A division rounds once, where a product with the reciprocal would add a bias.
  const Vector even_a = hn::MulAdd(splat(a * a), last, first);
  const Vector even_b = hn::MulAdd(splat(b * b), last, first);
  const Vector divisor_a = splat(2 * a * a * (a * a - b * b));
  const Vector divisor_b = splat(2 * b * b * (b * b - a * a));

  values[0] = first / splat(a * a * b * b);
  values[step] = hn::MulAdd(splat(a), middle, even_a) / divisor_a;
  values[2 * step] = hn::NegMulAdd(splat(a), middle, even_a) / divisor_a;
  values[3 * step] = hn::MulAdd(splat(b), middle, even_b) / divisor_b;
  values[4 * step] = hn::NegMulAdd(splat(b), middle, even_b) / divisor_b;
  values[5 * step] = last;
}

HWY_INLINE void transform_seen(Vectors<seen_side>& values) {
  const Vector product = splat(a * a * b * b);
  const Vector sum = splat(a * a + b * b);
  const Vector even_a = hn::NegMulAdd(splat(b * b), values[2], values[4]);
  const Vector odd_a = hn::NegMulAdd(splat(b * b), values[1], values[3]);
  const Vector even_b = hn::NegMulAdd(splat(a * a), values[2], values[4]);
  const Vector odd_b = hn::NegMulAdd(splat(a * a), values[1], values[3]);

  values[0] = hn::MulAdd(product, values[0], hn::NegMulAdd(sum, values[2], values[4]));
  values[5] = hn::MulAdd(product, values[1], hn::NegMulAdd(sum, values[3], values[5]));
  values[1] = hn::MulAdd(splat(a), odd_a, even_a);
  values[2] = hn::NegMulAdd(splat(a), odd_a, even_a);
  values[3] = hn::MulAdd(splat(b), odd_b, even_b);
  values[4] = hn::NegMulAdd(splat(b), odd_b, even_b);
}

template <std::int64_t step>
HWY_INLINE void transform_products(Vector* values) {
  const Vector even_a = values[step] + values[2 * step];
  const Vector odd_a = values[step] - values[2 * step];
  const Vector even_b = values[3 * step] + values[4 * step];
  const Vector odd_b = values[3 * step] - values[4 * step];

  values[0] = values[0] + even_a + even_b;
  values[step] = hn::MulAdd(splat(a), odd_a, splat(b) * odd_b);
  values[2 * step] = hn::MulAdd(splat(a * a), even_a, splat(b * b) * even_b);
  values[3 * step] =
      hn::MulAdd(splat(a * a * a), odd_a, hn::MulAdd(splat(b * b * b), odd_b, values[5 * step]));
}

void transform_filter(const float* weights, std::int64_t channels, float* terms,
                      std::int64_t term_stride) {
  for (std::int64_t first = 0; first < channels; first += lanes) {
    const std::int64_t count = std::min(lanes, channels - first);

    Vectors<winograd_terms> values;
    for (std::int64_t tap = 0; tap < 9; ++tap) {
      std::array<float, lanes> elements{};
      for (std::int64_t lane = 0; lane < count; ++lane) {
        elements[lane] = weights[(first + lane) * 9 + tap];
      }
      values[tap / 3 * seen_side + tap % 3] = load(elements.data());
    }

    for (std::int64_t column = 0; column < 3; ++column) {
      transform_taps<seen_side>(values + column);
    }
    for (std::int64_t row = 0; row < seen_side; ++row) {
      transform_taps<1>(values + row * seen_side);
    }
    for (std::int64_t term = 0; term < winograd_terms; ++term) {
      store(values[term], terms + term * term_stride + first, lanes_between(0, count));
    }
  }
}

/// A vector's worth of a strip's columns, all from one row of squares.
struct Piece {
  /// In the strip.
  std::int64_t place;

  /// In the output's plane. The last square of a row may overhang it.
  std::int64_t row;
  Range columns;
};

struct Pieces {
  std::array<Piece, (square_side + 1) * most_squares> storage;
  std::size_t count = 0;

  std::span<const Piece> all() const { return {storage.data(), count}; }
};

void cut_into_pieces(const Squares& squares, Pieces& pieces) {
  const std::int64_t row_length = next_multiple(squares.width.output, square_side);
  const std::int64_t total = squares.range.count * square_side;
  std::int64_t row = squares.range.first * square_side / row_length * square_side;
  std::int64_t column = squares.range.first * square_side % row_length;

  for (std::int64_t place = 0; place < total;) {
    const std::int64_t count = std::min({lanes, row_length - column, total - place});
    pieces.storage[pieces.count++] = {place, row, {column, count}};

    place += count;
    column += count;
    if (column == row_length) {
      row += square_side;
      column = 0;
    }
  }
}

/// Where a piece's inputs lie in any channel's plane.
struct PieceInputs {
  std::int64_t place;
  std::int64_t offset;

  /// For the first four of each square's six columns and for the last four, in each row.
  std::array<std::array<Part, seen_side>, 2> parts;
};

PieceInputs locate_inputs(const Squares& squares, const Piece& piece) {
  const std::int64_t top = squares.height.locate(piece.row, 0);
  const std::int64_t left = squares.width.locate(piece.columns.first, 0);
  const std::int64_t width = squares.width.input;
  PieceInputs inputs{.place = piece.place, .offset = top * width + left};

  for (std::int64_t half = 0; half < 2; ++half) {
    const std::int64_t first = left + 2 * half;
    const Part part = lanes_between(-first, std::min(piece.columns.count, width - first));

    for (std::int64_t row = 0; row < seen_side; ++row) {
      const bool is_inside = top + row >= 0 && top + row < squares.height.input;
      inputs.parts[half][row] = is_inside ? part : lanes_between(0, 0);
    }
  }
  return inputs;
}

/// Transforms a piece along the height. `half` picks the first or the last four columns.
HWY_INLINE void transform_piece(const PieceInputs& piece, std::int64_t half, const float* plane,
                                std::int64_t width, Strip<seen_side>& strip) {
  const float* source = plane + piece.offset + 2 * half;
  const std::int64_t place = piece.place;

  Vectors<seen_side> values;
#pragma GCC unroll 6
  for (std::int64_t row = 0; row < seen_side; ++row) {
    values[row] = load(source + row * width, piece.parts[half][row]);
  }

  transform_seen(values);
#pragma GCC unroll 6
  for (std::int64_t row = 0; row < seen_side; ++row) {
    store(values[row], &strip[row][place]);
  }
}

/// From four vectors of a strip's row, to a vector for each column of the squares.
HWY_INLINE void load_columns(const float* source, Vector* columns) {
  const Vector even_lower = even_lanes(load(source), load(source + lanes));
  const Vector odd_lower = odd_lanes(load(source), load(source + lanes));
  const Vector even_upper = even_lanes(load(source + 2 * lanes), load(source + 3 * lanes));
  const Vector odd_upper = odd_lanes(load(source + 2 * lanes), load(source + 3 * lanes));

  columns[0] = even_lanes(even_lower, even_upper);
  columns[1] = even_lanes(odd_lower, odd_upper);
  columns[2] = odd_lanes(even_lower, even_upper);
  columns[3] = odd_lanes(odd_lower, odd_upper);
}

/// The reverse, which spoils `columns`.
HWY_INLINE void store_columns(Vector* columns, float* target) {
  interleave(columns[0], columns[2]);
  interleave(columns[1], columns[3]);
  interleave(columns[0], columns[1]);
  interleave(columns[2], columns[3]);

#pragma GCC unroll 4
  for (std::int64_t vector = 0; vector < square_side; ++vector) {
    store(columns[vector], target + vector * lanes);
  }
}

void transform_inputs(const Squares& squares, const float* input, std::int64_t channels,
                      const Terms& terms) {
  Pieces pieces;
  cut_into_pieces(squares, pieces);

  std::array<PieceInputs, std::tuple_size_v<decltype(pieces.storage)>> located;
  for (std::size_t index = 0; index < pieces.count; ++index) {
    located[index] = locate_inputs(squares, pieces.storage[index]);
  }

  const std::int64_t width = squares.width.input;
  const std::int64_t plane_stride = squares.strides.input;
  const std::int64_t count = squares.range.count;
  const std::int64_t term_stride = terms.term_stride;

  // Lanes past the last square stay zero.
  alignas(cache_line_bytes) std::array<Strip<seen_side>, 2> strips{};

  for (std::int64_t channel = 0; channel < channels; ++channel) {
    const float* plane = input + channel * plane_stride;

    for (const PieceInputs& piece : std::span(located).first(pieces.count)) {
#pragma GCC unroll 6
      for (std::int64_t row = 0; row < seen_side; ++row) {
        __builtin_prefetch(plane + 2 * plane_stride + piece.offset + row * width + lanes + 1, 0, 2);
      }
      transform_piece(piece, 0, plane, width, strips[0]);
      transform_piece(piece, 1, plane, width, strips[1]);
    }

    for (std::int64_t first = 0; first < count; first += lanes) {
      float* target = terms.data + channel * terms.plane_stride + first;

      for (std::int64_t row = 0; row < seen_side; ++row) {
        Vectors<seen_side> values;
        load_columns(&strips[1][row][first * square_side], values + 2);
        load_columns(&strips[0][row][first * square_side], values);
        transform_seen(values);

#pragma GCC unroll 6
        for (const Vector& value : values) {
          store(value, target);
          target += term_stride;
        }
      }
    }
  }
}

/// Fills the strip from one filter's terms, and returns whether all of it is finite.
HWY_INLINE bool sum_terms(const float* terms, std::int64_t term_stride, std::int64_t count,
                          Strip<square_side>& strip) {
  // Zero times anything else is NaN.
  Vector probe = splat(0);

  for (std::int64_t first = 0; first < count; first += lanes) {
    Vectors<winograd_terms> values;
#pragma GCC unroll 6
    for (std::int64_t column = 0; column < seen_side; ++column) {
#pragma GCC unroll 6
      for (std::int64_t term = column; term < winograd_terms; term += seen_side) {
        values[term] = load(terms + term * term_stride + first);
      }
      transform_products<seen_side>(values + column);
    }

#pragma GCC unroll 4
    for (std::int64_t row = 0; row < square_side; ++row) {
      Vector* columns = values + row * seen_side;
      transform_products<1>(columns);
      probe = hn::MulAdd(splat(0), (columns[0] + columns[1]) + (columns[2] + columns[3]), probe);
      store_columns(columns, &strip[row][first * square_side]);
    }
  }
  return hn::AllTrue(Floats(), probe == splat(0));
}

HWY_NOINLINE void replace_unbounded(const Squares& squares, const Piece& piece, std::int64_t filter,
                                    const PlainSum& plain_sum, Strip<square_side>& strip) {
  const std::int64_t rows = std::min(square_side, squares.height.output - piece.row);
  const std::int64_t columns =
      std::min(piece.columns.count, squares.width.output - piece.columns.first);

  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      if (float& value = strip[row][piece.place + column]; !std::isfinite(value)) {
        value = plain_sum.function(plain_sum.context, filter, piece.row + row,
                                   piece.columns.first + column);
      }
    }
  }
}

void transform_outputs(const Squares& squares, const Terms& terms, Range filters,
                       const PlainSum& plain_sum, Finish finish, float* output) {
  Pieces pieces;
  cut_into_pieces(squares, pieces);

  const std::int64_t height = squares.height.output;
  const std::int64_t width = squares.width.output;
  const std::int64_t plane_stride = squares.strides.output;
  alignas(cache_line_bytes) Strip<square_side> strip{};

  for (std::int64_t filter = filters.first; filter < filters.end(); ++filter) {
    const bool is_finite = sum_terms(terms.data + (filter - filters.first) * terms.plane_stride,
                                     terms.term_stride, squares.range.count, strip);
    float* plane = output + filter * plane_stride;

    for (const Piece& piece : pieces.all()) {
      if (HWY_UNLIKELY(!is_finite)) {
        replace_unbounded(squares, piece, filter, plain_sum, strip);
      }

      const Stacked<square_side> place{
          piece.row * width + piece.columns.first, width, height - piece.row,
          lanes_between(0, std::min(piece.columns.count, width - piece.columns.first))};

      Vectors<square_side> sums;
#pragma GCC unroll 4
      for (std::int64_t row = 0; row < square_side; ++row) {
        __builtin_prefetch(plane + 2 * plane_stride + row * width + place.first);
        sums[row] = load(&strip[row][piece.place]);
      }
      finish_tile<1>(sums, place, finish, filter);
      write_tile<1>(sums, place, plane, 0);
    }
  }
}

const WinogradRoutines* find_winograd_routines() {
  static constexpr WinogradRoutines found{transform_filter, transform_inputs, transform_outputs};
  return &found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_winograd_routines);

const WinogradRoutines& winograd_routines() {
  return *HWY_DYNAMIC_DISPATCH(find_winograd_routines)();
}

}  // namespace headrace::cpu::simd
#endif
