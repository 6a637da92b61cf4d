#include "cpu/gemm/microkernels/finisher.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/microkernels/finisher.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/finisher-inl.h"
#include "cpu/gemm/microkernels/panel_product-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// Takes a few vectors of columns through any post-ops, a tile of rows at a time. Only the first
/// `width` of them exist, and `Last` says whether that cuts the last vector short.
template <std::int64_t vectors, class Last>
class Band {
 public:
  HWY_INLINE Band(const Finisher& finisher, std::int64_t column, Last last)
      : destination_(finisher.destination()),
        column_(column),
        width_(destination_.columns - column),
        tile_{last} {}

  HWY_INLINE void finish(Range range, const Tile& stored) {
    const std::span list = destination_.post_ops.list;
    const bool gives_bytes = destination_.result.column_stride == 1;

    for (std::int64_t row = range.first; row < range.end(); row += rows) {
      PostOps post_ops = destination_.post_ops.from(row, column_);
      post_ops.list = list.first(list.size() - (gives_bytes ? 1 : 0));
      tile_.present = range.end() - row;

      Vectors<rows * vectors> sums;
      read(sums, stored.from(row - range.first, column_), row);
      tile_.apply(sums, post_ops,
                  [&](const PostOp& post_op) HWY_ATTR { apply_other(sums, post_op, post_ops); });

      if (gives_bytes) {
        write_bytes(sums, list.back(), destination_.result.from(row, column_));
      } else {
        tile_.write(sums, destination_.result.from(row, column_));
      }
    }
  }

 private:
  /// The vectors of a tile come in fours, each of which makes one of bytes.
  static constexpr std::int64_t rows = vectors == tile_vectors ? tile_rows : 8;

  /// Of each vector.
  HWY_INLINE std::int64_t count() const { return std::is_same_v<Last, Whole> ? lanes : width_; }

  HWY_INLINE static Vector second(Vector /*first*/, Vector second) { return second; }

  HWY_INLINE void read(Vector* sums, const Tile& stored, std::int64_t first_row) const {
    const QuantizationTerms* terms = destination_.terms;

    tile_.fill(sums, 0);
    tile_.template combine_rows<second>(sums, stored.row<float>(0),
                                        stored.row_stride / float_bytes);
    if (terms == nullptr) {
      return;
    }

    if (destination_.post_ops.result != DataType::int32) {
      tile_.for_each(sums, [](Vector& sum, std::int64_t /*index*/) HWY_ATTR {
        sum = hn::ConvertTo(Floats(), hn::BitCast(Integers(), sum));
      });
    }

    if (terms->row_scales != nullptr) {
      tile_.template combine<multiply>(sums, terms->column_scales + column_, 0);
      multiply_rows(sums, terms->row_scales + terms->first_row + first_row, 1);
    }
  }

  HWY_INLINE void multiply_rows(Vector* sums, const float* factors, std::int64_t stride) const {
    tile_.for_each(sums, [&](Vector& sum, std::int64_t index) HWY_ATTR {
      sum = sum * splat(factors[std::min(index / vectors, tile_.present - 1) * stride]);
    });
  }

  HWY_INLINE void apply_other(Vector* sums, const PostOp& post_op, const PostOps& post_ops) const {
    const Vector scale = splat(post_op.number);
    const auto offset_of = [&](std::int64_t index) {
      return (post_ops.row + std::min(index / vectors, tile_.present - 1)) * post_op.row_stride;
    };

    if (post_op.kind == PostOp::Kind::multiply_rows) {
      multiply_rows(sums, static_cast<const float*>(post_op.operand) + offset_of(0),
                    post_op.row_stride);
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

  const Destination& destination_;
  std::int64_t column_;
  std::int64_t width_;
  SumTile<rows, vectors, Last> tile_;
};

template <std::int64_t vectors, class Last>
HWY_NOINLINE HWY_FLATTEN void finish_band(const Finisher& finisher, Range rows, const Tile& sums,
                                          std::int64_t column, Last last) {
  Band<vectors, Last>(finisher, column, last).finish(rows, sums);
}

void finish_whole_panel(const Finisher& finisher, Range rows, const Tile& sums) {
  finish_band<tile_vectors>(finisher, rows, sums, 0, Whole());
}

void finish_by_vectors(const Finisher& finisher, Range rows, const Tile& sums) {
  const std::int64_t columns = finisher.destination().columns;
  std::int64_t column = 0;
  for (; column + lanes <= columns; column += lanes) {
    finish_band<1>(finisher, rows, sums, column, Whole());
  }
  if (column < columns) {
    finish_band<1>(finisher, rows, sums, column, lanes_between(0, columns - column));
  }
}

/// No store changes the finisher, so its numbers can stay in registers.
template <std::int64_t vectors, Residual residual>
HWY_FLATTEN void requantize(const Finisher& HWY_RESTRICT finisher, Range rows, const Tile& sums) {
  constexpr std::int64_t group_rows = Requantizer::group_rows(vectors);
  const auto* first = sums.row<std::int32_t>(0);
  const std::int64_t stride = sums.row_stride / word_bytes;

  for (std::int64_t row = 0; row < rows.count; row += group_rows) {
    finisher.requantizer().finish_group<vectors, residual>({rows.first + row, rows.count - row},
                                                           first + row * stride, stride);
  }
}

template <std::size_t... index>
Finisher::Routine requantizing(std::int64_t vectors, Residual residual,
                               std::index_sequence<index...> /*unused*/) {
  static constexpr std::array all = {
      requantize<index % tile_vectors + 1, Residual{index / tile_vectors}>...};
  return all[static_cast<std::int64_t>(residual) * tile_vectors + vectors - 1];
}

/// Adds `factor * numbers_at(column)` to a row of sums.
template <std::int64_t vectors, class NumbersAt>
HWY_INLINE void add_multiple(std::int32_t* sums, IntegerVector factor,
                             const NumbersAt& numbers_at) {
#pragma GCC unroll 4
  for (std::int64_t column = 0; column < vectors * lanes; column += lanes) {
    store_elements(load_elements(sums + column) + factor * numbers_at(column), sums + column);
  }
}

template <std::int64_t vectors>
HWY_FLATTEN void add_row_terms(const Finisher& finisher, Range rows, const Tile& given_sums) {
  const QuantizationTerms& terms = *finisher.destination().terms;
  const std::int64_t first_row = terms.first_row + rows.first;
  const Tile sums = given_sums;

  const auto subtract = [&](const std::int32_t* of_rows, const std::int32_t* of_columns) HWY_ATTR {
    for (std::int64_t row = 0; of_rows != nullptr && row < rows.count; ++row) {
      add_multiple<vectors>(
          sums.row<std::int32_t>(row), hn::Neg(splat_integer(of_rows[first_row + row])),
          [&](std::int64_t column) HWY_ATTR { return load_elements(of_columns + column); });
    }
  };
  subtract(terms.left_zero_points, terms.column_sums);
  subtract(terms.row_sums, finisher.zero_points().data());

  if (terms.outliers == nullptr) {
    return;
  }

  const auto* panel = reinterpret_cast<const std::int32_t*>(terms.panel);
  const IntegerVector flip = splat_integer(terms.shift == 0 ? static_cast<int>(0x80808080) : 0);

  for (const Outlier outlier :
       std::span(terms.outliers[first_row], terms.outliers[first_row + rows.count])) {
    const std::int32_t* words = panel + (outlier.step >> 2) * vectors * lanes;
    const IntegerVector to_top = splat_integer(24 - (outlier.step & 3) * 8);

    add_multiple<vectors>(sums.row<std::int32_t>(outlier.row - first_row),
                          splat_integer(outlier.excess), [&](std::int64_t column) HWY_ATTR {
                            return hn::ShiftRight<24>((load_elements(words + column) ^ flip)
                                                      << to_top);
                          });
  }
}

template <std::size_t... index>
Finisher::Routine row_term_adder(std::int64_t vectors, std::index_sequence<index...> /*unused*/) {
  static constexpr std::array all = {add_row_terms<index + 1>...};
  return all[vectors - 1];
}

void finish(const Destination& destination, std::int64_t rows, const Tile& sums) {
  for (std::int64_t column = 0; column < destination.columns; column += panel_columns) {
    const Finisher finisher({std::min(panel_columns, destination.columns - column),
                             destination.terms, destination.post_ops.from(0, column),
                             destination.result.from(0, column)});
    finisher.finish({0, rows}, sums.from(0, column));
  }
}

FinishRoutine find_finish_routine() {
  return finish;
}

}  // namespace

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): each array is filled where it is needed
Finisher::Finisher(const Destination& destination)
    : destination_(destination),
      finish_(destination.columns == panel_columns ? finish_whole_panel : finish_by_vectors) {
  const QuantizationTerms* terms = destination.terms;
  if (terms == nullptr) {
    return;
  }

  // The next panel's scales and biases have left the cache since the last call.
  for (const PostOp& post_op : destination.post_ops.list) {
    if (post_op.operand != nullptr && post_op.row_stride == 0) {
      prefetch_tile<1, tile_vectors>(
          static_cast<const float*>(post_op.operand) + destination.post_ops.column + panel_columns,
          0);
    }
  }

  const std::int64_t vectors = divide_up(destination.columns, lanes);
  for (std::int64_t first = 0; first < destination.columns; first += lanes) {
    store_elements(terms->left_zero_point == 0 ? splat_integer(0)
                                               : splat_integer(-terms->left_zero_point) *
                                                     load_elements(terms->column_sums + first),
                   &starts_[first]);

    if (terms->row_sums != nullptr) {
      const IntegerVector given = load_elements<std::uint8_t>(
          terms->right_zero_points.from(0, first), std::min(lanes, destination.columns - first));
      store_elements((given ^ splat_integer(terms->flip)) - splat_integer(terms->shift),
                     &zero_points_[first]);
    }
  }

  if (terms->left_zero_points != nullptr || terms->row_sums != nullptr ||
      terms->outliers != nullptr) {
    add_row_terms_ = row_term_adder(vectors, std::make_index_sequence<tile_vectors>());
  }

  if (destination.result.column_stride == 1 && terms->row_scales == nullptr &&
      requantizer_.prepare(destination)) {
    finish_ = requantizing(vectors, requantizer_.residual(),
                           std::make_index_sequence<residual_kinds * tile_vectors>());
    only_requantizes_ = add_row_terms_ == nullptr;
  }
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_finish_routine);

FinishRoutine finish_routine() {
  return HWY_DYNAMIC_DISPATCH(find_finish_routine)();
}

}  // namespace headrace::cpu::simd
#endif
