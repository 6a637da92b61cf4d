#include "cpu/gemm/microkernels/post_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/microkernels/post_ops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/register_tiles-inl.h"
#include "cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// Finishes a few vectors of columns, a tile of rows at a time. Only the first `width` of them
/// exist, and `Last` says whether that cuts the last vector short.
template <std::int64_t vectors, class Last>
class Band {
 public:
  HWY_INLINE Band(const StoredSums& stored, std::int64_t column, Last last, std::int64_t width)
      : stored_(stored), column_(column), width_(width), tile_{last} {
    const QuantizationTerms* terms = stored.terms;

    for (std::int64_t vector = 0; terms != nullptr && vector < vectors; ++vector) {
      const std::int64_t first = column + vector * lanes;
      const IntegerVector given =
          load_elements<std::uint8_t>(terms->right_zero_points.from(0, first), count());

      zero_points_[vector] = (given ^ splat_integer(terms->flip)) - splat_integer(terms->shift);
      column_sums_[vector] = load_elements(terms->column_sums + first);
      offsets_[vector] = splat_integer(terms->left_zero_point) * column_sums_[vector];
    }
  }

  HWY_INLINE void finish() {
    const std::span list = stored_.post_ops.list;
    const bool gives_bytes = stored_.result.column_stride == 1;

    for (std::int64_t row = 0; row < stored_.extent.rows; row += rows) {
      PostOps post_ops = stored_.post_ops.from(row, column_);
      post_ops.list = list.first(list.size() - (gives_bytes ? 1 : 0));
      tile_.present = stored_.extent.rows - row;

      Vectors<rows * vectors> sums;
      read(sums, row);
      tile_.apply(sums, post_ops,
                  [&](const PostOp& post_op) HWY_ATTR { apply_other(sums, post_op, post_ops); });

      if (gives_bytes) {
        write_bytes(sums, list.back(), stored_.result.from(row, column_));
      } else {
        tile_.write(sums, stored_.result.from(row, column_));
      }
    }
  }

 private:
  /// The vectors of a tile come in fours, each of which makes one of bytes.
  static constexpr std::int64_t rows = vectors == tile_vectors ? tile_rows : 8;

  /// Of each vector.
  HWY_INLINE std::int64_t count() const { return std::is_same_v<Last, Whole> ? lanes : width_; }

  /// Calls `change(sum, row, vector)` for each vector, as integers.
  template <class Change>
  HWY_INLINE void change_integers(Vector* sums, const Change& change) const {
    tile_.for_each(sums, [&](Vector& sum, std::int64_t index) HWY_ATTR {
      sum = hn::BitCast(Floats(),
                        change(hn::BitCast(Integers(), sum), index / vectors, index % vectors));
    });
  }

  HWY_INLINE static Vector second(Vector /*first*/, Vector second) { return second; }

  HWY_INLINE void read(Vector* sums, std::int64_t first_row) const {
    const QuantizationTerms* terms = stored_.terms;
    const bool gives_integers = stored_.post_ops.result == DataType::int32;

    tile_.fill(sums, 0);
    tile_.template combine_rows<second>(sums, &stored_.sums.at<float>(first_row, column_),
                                        stored_.sums.row_stride / float_bytes);

    if (terms == nullptr) {
      if (gives_integers) {
        change_integers(sums, [](IntegerVector sum, auto /*row*/, auto /*vector*/) HWY_ATTR {
          return hn::ConvertTo(Integers(), hn::BitCast(Floats(), sum));
        });
      }
      return;
    }

    change_integers(sums, [&](IntegerVector sum, auto /*row*/, auto vector)
                              HWY_ATTR { return sum - offsets_[vector]; });
    if (terms->left_zero_points != nullptr) {
      subtract_products(sums, terms->left_zero_points + first_row, column_sums_);
    }
    if (terms->row_sums != nullptr) {
      subtract_products(sums, terms->row_sums + first_row, zero_points_);
    }

    if (!gives_integers) {
      tile_.for_each(sums, [](Vector& sum, std::int64_t /*index*/) HWY_ATTR {
        sum = hn::ConvertTo(Floats(), hn::BitCast(Integers(), sum));
      });
    }
    if (terms->row_scales != nullptr) {
      tile_.template combine<multiply>(sums, terms->column_scales + column_, 0);
      tile_.for_each(sums, [&](Vector& sum, std::int64_t index) HWY_ATTR {
        sum = sum * splat(terms->row_scales[first_row + index / vectors]);
      });
    }
  }

  HWY_INLINE void subtract_products(Vector* sums, const std::int32_t* of_rows,
                                    const IntegerVector* of_columns) const {
    change_integers(sums, [&](IntegerVector sum, auto row, auto vector) HWY_ATTR {
      return sum - splat_integer(of_rows[row]) * of_columns[vector];
    });
  }

  HWY_INLINE void apply_other(Vector* sums, const PostOp& post_op, const PostOps& post_ops) const {
    const Vector scale = splat(post_op.number);
    const auto offset_of = [&](std::int64_t index) {
      return (post_ops.row + std::min(index / vectors, tile_.present - 1)) * post_op.row_stride;
    };

    if (post_op.kind == PostOp::Kind::multiply_rows) {
      tile_.for_each(sums, [&](Vector& sum, std::int64_t index) HWY_ATTR {
        sum = sum * splat(static_cast<const float*>(post_op.operand)[offset_of(index)]);
      });
    } else if (post_op.kind == PostOp::Kind::quantize) {
      divide_by_scale(sums, post_op);
      round_to_bytes(sums, post_op);
    } else if (post_op.kind == PostOp::Kind::dequantize) {
      tile_.for_each(sums, [&](Vector& sum, std::int64_t /*index*/)
                               HWY_ATTR { sum = (sum - splat(post_op.zero_point)) * scale; });
    } else {
      const auto* bytes = static_cast<const std::uint8_t*>(post_op.operand) + post_ops.column;
      const ByteReader reader(post_op.is_signed, static_cast<int>(post_op.zero_point));

      tile_.for_each(sums, [&](Vector& sum, std::int64_t index) HWY_ATTR {
        const Vector seen =
            reader.read(bytes + offset_of(index) + index % vectors * lanes, tile_.last);
        sum = sum + seen * scale;
      });
    }
  }

  HWY_INLINE void divide_by_scale(Vector* sums, const PostOp& quantize) const {
    if (quantize.number != 1) {
      tile_.template combine<divide>(sums, quantize.number);
    }
  }

  HWY_INLINE void round_to_bytes(Vector* sums, const PostOp& quantize) const {
    const Vector lowest = splat(quantize.is_signed ? -128 : 0);
    const Vector highest = splat(quantize.is_signed ? 127 : 255);

    tile_.for_each(sums, [&](Vector& sum, std::int64_t /*index*/) HWY_ATTR {
      const Vector whole = round(sum) + splat(quantize.zero_point);
      sum = hn::IfThenZeroElse(hn::IsNaN(whole), at_most(at_least(whole, lowest), highest));
    });
  }

  HWY_INLINE void write_bytes(Vector* sums, const PostOp& quantize, const Tile& target) const {
    divide_by_scale(sums, quantize);
    const Tile result = target;

    alignas(cache_line_bytes) std::array<std::uint8_t, rows * vectors * lanes> bytes;
    quantize_vectors<rows * vectors>(sums, quantize.zero_point, quantize.is_signed, bytes.data());

#pragma GCC unroll 8
    for (std::int64_t row = 0; row < rows; ++row) {
      if (HWY_UNLIKELY(row == tile_.present)) {
        return;
      }
      std::memcpy(result.row<std::uint8_t>(row), &bytes[row * vectors * lanes], vectors * count());
    }
  }

  const StoredSums& stored_;
  std::int64_t column_;
  std::int64_t width_;
  SumTile<rows, vectors, Last> tile_;

  /// For sums of integers: the term of a zero point that all rows share, and the columns' sides of
  /// the others.
  IntegerVectors<vectors> offsets_{};
  IntegerVectors<vectors> column_sums_{};
  IntegerVectors<vectors> zero_points_{};
};

template <std::int64_t vectors, class Last>
HWY_NOINLINE HWY_FLATTEN void finish_band(const StoredSums stored, std::int64_t column, Last last) {
  Band<vectors, Last>(stored, column, last, stored.extent.columns - column).finish();
}

void finish(const StoredSums& stored) {
  const std::int64_t columns = stored.extent.columns;
  std::int64_t column = 0;

  for (; column + tile_vectors * lanes <= columns; column += tile_vectors * lanes) {
    finish_band<tile_vectors>(stored, column, Whole());
  }
  for (; column + lanes <= columns; column += lanes) {
    finish_band<1>(stored, column, Whole());
  }
  if (column < columns) {
    finish_band<1>(stored, column, lanes_between(0, columns - column));
  }
}

Finisher find_finisher() {
  return finish;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_finisher);

Finisher finisher() {
  return HWY_DYNAMIC_DISPATCH(find_finisher)();
}

}  // namespace headrace::cpu::simd
#endif
