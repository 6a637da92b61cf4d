// The ways to multiply bfloat16 operands. docs/cpu.md compares them.

#include <vector>

#include "cpu/gemm/microkernels/multiply.h"
#include "platform/cpu_features.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/microkernels/bfloat16_multiply.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/matrix_tiles-inl.h"
#include "cpu/gemm/microkernels/register_tiles-inl.h"
#include "cpu/simd/elements-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector high_half(Vector words) {
  return hn::And(words, hn::BitCast(Floats(), hn::Set(Words(), 0xffff0000)));
}

/// The nearest bfloat16, which is the high half of a float.
HWY_INLINE Vector rounded(Vector x) {
  const auto bits = hn::BitCast(Words(), x);
  const auto is_odd = hn::ShiftRight<16>(bits) & hn::Set(Words(), 1);
  const Vector nearest = hn::BitCast(Floats(), bits + is_odd + hn::Set(Words(), 0x7fff));
  return high_half(
      hn::IfThenElse(hn::IsNaN(x), splat(std::numeric_limits<float>::quiet_NaN()), nearest));
}

void pair_steps(Extent extent, const float* steps, std::byte* panel) {
  auto* words = reinterpret_cast<float*>(panel);
  for (std::int64_t step = 0; step < extent.rows; step += 2, words += extent.columns) {
    const float* first = steps + step * extent.columns;
    const bool has_partner = step + 1 < extent.rows;

    for (std::int64_t column = 0; column < extent.columns; column += lanes) {
      const auto low = hn::ShiftRight<16>(hn::BitCast(Words(), rounded(load(first + column))));
      const Vector high = has_partner ? rounded(load(first + extent.columns + column)) : splat(0);
      store(hn::Or(hn::BitCast(Floats(), low), high), words + column);
    }
  }
}

/// Float32 multiply-adds, on weights that are widened in registers. The left operand stays floats.
struct WidenedProducts {
  static constexpr std::int64_t parts = 2;
  static constexpr bool has_integer_sums = false;

  static HWY_INLINE Vector weights(Vector words, std::int64_t part) {
    return part == 0 ? hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::BitCast(Words(), words)))
                     : high_half(words);
  }

  static HWY_INLINE Vector add(Vector sums, Vector factor, Vector weights) {
    return accumulate(sums, factor, weights);
  }
};

void round_rows_in_floats(Extent extent, const LeftRows& rows, const Tile& target) {
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    auto* words = target.row<float>(row);
    const auto round_piece = [&](const float* source, std::int64_t start,
                                 std::int64_t length) HWY_ATTR {
      for_each_vector(length, [&](std::int64_t first, auto count) HWY_ATTR {
        store(rounded(load(source + first, count)), words + start + first);
      });
    };

    rows.for_each_piece<float>(row, extent.columns, round_piece);
    words[extent.columns] = 0;
  }
}

#if HWY_TARGET == HWY_AVX3

// AVX512_BF16 is in assembly, since its intrinsics would need a target of their own.

struct DotProducts {
  static constexpr std::int64_t parts = 1;
  static constexpr bool has_integer_sums = false;

  static HWY_INLINE Vector weights(Vector words, std::int64_t /*part*/) { return words; }

  static HWY_INLINE Vector add(Vector sums, Vector factor, Vector weights) {
    auto raw = sums.raw;
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(raw) : "v"(weights.raw), "v"(factor.raw));
    return Vector{raw};
  }
};

/// The elements of both vectors in turn, rounded.
HWY_INLINE Vector in_pairs(Vector first, Vector second) {
  __m512 words;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(words) : "v"(first.raw), "v"(second.raw));
  return Vector{words};
}

/// A piece may begin in the middle of a word.
HWY_INLINE void store_pairs(Vector pairs, std::uint16_t* halves, std::int64_t step) {
  _mm512_storeu_ps(halves + step, pairs.raw);
}

void round_rows_in_pairs(Extent extent, const LeftRows& rows, const Tile& target) {
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    auto* words = target.row<std::uint16_t>(row);
    const auto round_piece = [words](const float* source, std::int64_t start,
                                     std::int64_t length) HWY_ATTR {
      std::int64_t done = 0;
      for (; done + 2 * lanes <= length; done += 2 * lanes) {
        store_pairs(in_pairs(load(source + done), load(source + done + lanes)), words,
                    start + done);
      }
      if (done < length) {
        store_pairs(in_pairs(load(source + done, lanes_between(0, length - done)),
                             load(source + done + lanes, lanes_between(0, length - done - lanes))),
                    words, start + done);
      }
    };

    rows.for_each_piece<float>(row, extent.columns, round_piece);
    if (extent.columns % (2 * lanes) != 0) {
      store_pairs(splat(0), words, extent.columns);
    }
  }
}

#endif

std::vector<MicroKernel> list_micro_kernels() {
  std::vector<MicroKernel> found;

#if HWY_TARGET == HWY_AVX3
  static constexpr Rounding for_tiles{2 * matrix_tiles::side, 2, round_rows_in_pairs, pair_steps};
  static constexpr Rounding for_dots{2, 2, round_rows_in_pairs, pair_steps};

  if (extensions().avx512_bfloat16 && MatrixUnit::is_available()) {
    found.push_back({.name = "AMX",
                     .lanes = lanes,
                     .tile_rows = matrix_tiles::square_side,
                     .panel_columns = matrix_tiles::square_side,
                     .multiply = matrix_tiles::multiply_panel,
                     .rounding = &for_tiles,
                     .uses_matrix_unit = true});
  }
  if (extensions().avx512_bfloat16) {
    found.push_back(in_registers<DotProducts>("dot products", &for_dots));
  }
#endif

  static constexpr Rounding for_widening{2, 1, round_rows_in_floats, pair_steps};
  found.push_back(in_registers<WidenedProducts>("widened", &for_widening));
  return found;
}

std::span<const MicroKernel> find_micro_kernels() {
  // Never destroyed: a model in a static variable may outlive it otherwise.
  static const auto* const found = new std::vector(list_micro_kernels());
  return *found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_micro_kernels);

std::span<const MicroKernel> bfloat16_micro_kernels() {
  return HWY_DYNAMIC_DISPATCH(find_micro_kernels)();
}

}  // namespace headrace::cpu::simd
#endif
