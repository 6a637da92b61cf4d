// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_POST_OPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_POST_OPS_INL_H
#undef HEADRACE_CPU_SIMD_POST_OPS_INL_H
#else
#define HEADRACE_CPU_SIMD_POST_OPS_INL_H
#endif

#include "cpu/gemm/microkernels/post_ops.h"
#include "cpu/simd/math-inl.h"
#include "cpu/simd/part-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// The sums, one row of the panel and one element of the left operand fill the registers.
inline constexpr std::int64_t tile_rows = 6;
inline constexpr std::int64_t tile_vectors = vector_registers / 8;
inline constexpr std::int64_t panel_columns = tile_vectors * lanes;

/// A number for each column of a panel.
template <class T>
struct alignas(cache_line_bytes) PerColumn : std::array<T, panel_columns> {};

/// Makes the compiler forget what it knows of a value. Otherwise it works out every row's address
/// and test ahead of the loops, and then has to fetch them from the stack.
template <class T>
HWY_INLINE void keep_in_register(T& value) {
  // A copy, since an array whose element is an operand here would have to lie in memory.
  T copy = value;
  asm volatile("" : "+r"(copy));
  value = copy;
}

/// The same for a vector. Otherwise GCC moves sums from register to register between steps, and
/// loads a vector again for each of its uses.
HWY_INLINE Vector in_register(Vector value) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  auto raw = value.raw;
  asm volatile("" : "+v"(raw));
  return Vector{raw};
#else
  return value;
#endif
}

/// `sum + x * y`, in the register of `sum`. With only 16 registers, GCC overwrites a factor that is
/// no longer needed, and then spills sums to put them back. That cost an eighth of AVX2's speed.
HWY_INLINE Vector accumulate(Vector sum, Vector x, Vector y) {
#if HWY_TARGET == HWY_AVX2
  auto raw = sum.raw;
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(raw) : "x"(x.raw), "x"(y.raw));
  return Vector{raw};
#else
  return in_register(hn::MulAdd(x, y, sum));
#endif
}

// The maximum and minimum with a bound that is not NaN.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

HWY_INLINE Vector at_least(Vector x, Vector bound) {
  return hn::Max(bound, x);
}

HWY_INLINE Vector at_most(Vector x, Vector bound) {
  return hn::Min(bound, x);
}

#else

HWY_INLINE Vector at_least(Vector x, Vector bound) {
  return hn::IfThenElse(bound > x, bound, x);
}

HWY_INLINE Vector at_most(Vector x, Vector bound) {
  return hn::IfThenElse(bound < x, bound, x);
}

#endif

template <auto function>
HWY_INLINE void activate_with(float* values, std::int64_t vectors) {
  for (const float* end = values + vectors * lanes; values != end; values += lanes) {
    store(function(load(values)), values);
  }
}

/// An activation needs most of the registers for itself, so a tile's sums step aside for it.
HWY_NOINLINE inline void activate(PostOp::Kind kind, float* values, std::int64_t vectors) {
  if (kind == PostOp::Kind::gelu) {
    activate_with<gelu>(values, vectors);
  } else if (kind == PostOp::Kind::gelu_tanh) {
    activate_with<gelu_tanh>(values, vectors);
  } else if (kind == PostOp::Kind::sigmoid) {
    activate_with<sigmoid>(values, vectors);
  } else if (kind == PostOp::Kind::silu) {
    activate_with<silu>(values, vectors);
  } else {
    activate_with<tanh>(values, vectors);
  }
}

/// A rectangle of sums in registers, row by row. Only the first `present` rows exist in memory, and
/// only `last` of each row's last vector, which is a `Part` or `Whole`.
template <std::int64_t rows, std::int64_t vectors, class Last = Part>
struct SumTile {
  Last last;
  std::int64_t present = rows;

  /// The tile has every so many of the matrix's rows.
  std::int64_t spacing = 1;

  HWY_INLINE static void fill(Vector* sums, float value) {
    for_each(sums, [&](Vector& sum, std::int64_t /*index*/) HWY_ATTR { sum = splat(value); });
  }

  template <auto function>
  HWY_INLINE void combine_rows(Vector* sums, const float* operand, std::int64_t stride) const {
#pragma GCC unroll 8
    for (std::int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < vectors; ++vector) {
        const float* source = operand + vector * lanes;
        Vector& sum = sums[row * vectors + vector];
        sum = function(sum, vector + 1 < vectors ? load(source) : load(source, last));
      }
      operand += row + 1 < present ? spacing * stride : 0;
      keep_in_register(operand);
    }
  }

  /// The same where one row may serve for all, and is then loaded once.
  template <auto function>
  HWY_INLINE void combine(Vector* sums, const float* operand, std::int64_t stride) const {
    if (stride != 0) {
      combine_rows<function>(sums, operand, stride);
      return;
    }

#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      const float* source = operand + vector * lanes;
      const Vector shared = vector + 1 < vectors ? load(source) : load(source, last);
#pragma GCC unroll 8
      for (std::int64_t row = 0; row < rows; ++row) {
        sums[row * vectors + vector] = function(sums[row * vectors + vector], shared);
      }
    }
  }

  template <auto function>
  HWY_INLINE static void combine(Vector* sums, float number) {
    for_each(sums, [&](Vector& sum, std::int64_t /*index*/)
                       HWY_ATTR { sum = function(sum, splat(number)); });
  }

  /// Calls `visit(sum, index)` for each vector.
  template <class Visitor>
  HWY_INLINE HWY_FLATTEN static void for_each(Vector* sums, const Visitor& visit) {
#pragma GCC unroll 24
    for (std::int64_t index = 0; index < rows * vectors; ++index) {
      visit(sums[index], index);
    }
  }

  HWY_INLINE void apply(Vector* sums, const PostOps& post_ops) const {
    apply(sums, post_ops, [](const PostOp& /*post_op*/) {});
  }

  /// `apply_other(post_op)` does those that only a `Finisher` knows.
  template <class ApplyOther>
  HWY_INLINE void apply(Vector* sums, const PostOps& post_ops,
                        const ApplyOther& apply_other) const {
    using Kind = PostOp::Kind;
    alignas(cache_line_bytes) std::array<float, rows * vectors * lanes> kept;
    alignas(cache_line_bytes) std::array<float, rows * vectors * lanes> aside;

    for (const PostOp& post_op : post_ops.list) {
      const auto matrix = [&] {
        return static_cast<const float*>(post_op.operand) + post_ops.row * post_op.row_stride +
               post_ops.column;
      };

      switch (post_op.kind) {
        case Kind::add:
          combine<add>(sums, matrix(), post_op.row_stride);
          break;
        case Kind::multiply:
          combine<multiply>(sums, matrix(), post_op.row_stride);
          break;
        case Kind::add_number:
          combine<add>(sums, post_op.number);
          break;
        case Kind::multiply_number:
          combine<multiply>(sums, post_op.number);
          break;
        case Kind::divide_by_number:
          combine<divide>(sums, post_op.number);
          break;
        case Kind::minimum:
          combine<at_most>(sums, post_op.number);
          break;
        case Kind::maximum:
          combine<at_least>(sums, post_op.number);
          break;
        case Kind::keep:
          set_aside(sums, kept.data());
          break;
        case Kind::multiply_by_kept:
          for_each(sums, [&](Vector& sum, std::int64_t index)
                             HWY_ATTR { sum = sum * load(&kept[index * lanes]); });
          break;
        case Kind::gelu:
        case Kind::gelu_tanh:
        case Kind::sigmoid:
        case Kind::tanh:
        case Kind::silu:
          [[unlikely]] set_aside(sums, aside.data());
          activate(post_op.kind, aside.data(), rows * vectors);
          for_each(sums, [&](Vector& sum, std::int64_t index)
                             HWY_ATTR { sum = load(&aside[index * lanes]); });
          break;
        default:
          apply_other(post_op);
      }
    }
  }

  HWY_INLINE static void set_aside(const Vector* sums, float* values) {
    // Otherwise the compiler would hold the copies in registers, and spill others.
    keep_in_register(values);
#pragma GCC unroll 24
    for (std::int64_t index = 0; index < rows * vectors; ++index) {
      store(sums[index], values + index * lanes);
    }
  }

  HWY_INLINE void write(const Vector* sums, const Tile& target) const {
    write(sums, target.row<float>(0), target.row_stride / float_bytes);
  }

  HWY_INLINE void write(const Vector* sums, float* target, std::int64_t stride) const {
#pragma GCC unroll 8
    for (std::int64_t row = 0; row < rows; ++row, target += spacing * stride) {
      if (HWY_UNLIKELY(row == present)) {
        return;
      }
      keep_in_register(target);

#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector + 1 < vectors; ++vector) {
        store(sums[row * vectors + vector], target + vector * lanes);
      }
      store(sums[row * vectors + vectors - 1], target + (vectors - 1) * lanes, last);
    }
  }
};

/// Post-ops for tiles so brief that interpreting them would show. The usual ones are found once:
/// a bias, a residual, a lower bound and an upper one, in that order. Only what follows those is
/// interpreted.
class UsualPostOps {
 public:
  HWY_INLINE explicit UsualPostOps(const PostOps& post_ops) : rest_(post_ops) {
    if (const PostOp* bias = take(PostOp::Kind::add, /*has_rows=*/false)) {
      bias_ = first_element(*bias);
    }
    if (const PostOp* residual = take(PostOp::Kind::add, /*has_rows=*/true)) {
      residual_ = first_element(*residual);
      residual_stride_ = residual->row_stride;
    }
    lower_ = take(PostOp::Kind::maximum);
    upper_ = take(PostOp::Kind::minimum);
  }

  /// Null if there is none.
  HWY_INLINE const float* residual() const { return residual_; }

  HWY_INLINE std::int64_t residual_stride() const { return residual_stride_; }

  /// For the tile that begins at that element.
  template <class Tile>
  HWY_INLINE void apply(const Tile& tile, Vector* sums, std::int64_t row,
                        std::int64_t column) const {
    if (bias_ != nullptr) {
      tile.template combine<add>(sums, bias_ + column, 0);
    }
    if (residual_ != nullptr) {
      tile.template combine_rows<add>(sums, residual_ + row * residual_stride_ + column,
                                      residual_stride_);
    }
    if (lower_ != nullptr) {
      tile.template combine<at_least>(sums, lower_->number);
    }
    if (upper_ != nullptr) {
      tile.template combine<at_most>(sums, upper_->number);
    }
    if (!rest_.list.empty()) {
      tile.apply(sums, rest_.from(row, column));
    }
  }

 private:
  HWY_INLINE const PostOp* take(PostOp::Kind kind, bool has_rows = false) {
    const std::span list = rest_.list;
    if (list.empty() || list[0].kind != kind || (list[0].row_stride != 0) != has_rows) {
      return nullptr;
    }
    rest_.list = list.subspan(1);
    return list.data();
  }

  HWY_INLINE const float* first_element(const PostOp& post_op) const {
    return static_cast<const float*>(post_op.operand) + rest_.row * post_op.row_stride +
           rest_.column;
  }

  PostOps rest_;
  const float* bias_ = nullptr;
  const float* residual_ = nullptr;
  std::int64_t residual_stride_ = 0;
  const PostOp* lower_ = nullptr;
  const PostOp* upper_ = nullptr;
};

/// Calls `body(first, part)` for each vector of `length` elements. The part of a full one is
/// `Whole`, since even AVX-512's masked loads take a turn from the multiply-adds.
template <class Body>
HWY_INLINE void for_each_part(std::int64_t length, const Body& body) {
  std::int64_t first = 0;
#if HWY_TARGET != HWY_SCALAR
  for (; first + lanes <= length; first += lanes) {
    body(first, Whole());
  }
#endif
  for (; first < length; first += lanes) {
    body(first, lanes_between(0, length - first));
  }
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
