// The ways to multiply signed bytes by unsigned ones. docs/cpu.md compares them.
//
// A *method* takes the depth in turns of `turn_words` rows of a panel, which meet `turn_factors`
// words of each prepared row. Its `add_turn` adds those products to a tile's sums.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_BYTE_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_BYTE_PRODUCTS_INL_H
#undef HEADRACE_CPU_SIMD_BYTE_PRODUCTS_INL_H
#else
#define HEADRACE_CPU_SIMD_BYTE_PRODUCTS_INL_H
#endif

#include "cpu/gemm/microkernels/integer_multiply.h"
#include "cpu/simd/elements-inl.h"
#include "platform/cpu_features.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// AVX-512 and NEON have 32 registers, and the others 16.
inline constexpr std::int64_t tile_vectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr std::int64_t panel_columns = tile_vectors * lanes;

HWY_INLINE IntegerVector splat_integer(std::int32_t value) {
  return hn::Set(Integers(), value);
}

constexpr std::int32_t signed_byte(std::uint32_t word, std::int64_t index) {
  return static_cast<std::int32_t>(word << (24 - 8 * index)) >> 24;
}

/// The method that takes a word at a time, in as many parts as `Products` needs for that.
template <class Products>
struct ByWords {
  /// The sums, a row of the panel, a factor and a product fill the registers.
  static constexpr std::int64_t tile_rows = 6;
  static constexpr std::int64_t turn_words = 1;
  static constexpr std::int64_t turn_factors = Products::parts;
  static constexpr bool has_extra_turns = false;

  template <std::int64_t rows>
  static HWY_INLINE void add_turn(IntegerVector* sums, const std::int32_t* factors,
                                  std::int64_t row_stride, const std::int32_t* panel) {
#pragma GCC unroll 2
    for (std::int64_t part = 0; part < Products::parts; ++part) {
      IntegerVectors<tile_vectors> weights;
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < tile_vectors; ++vector) {
        weights[vector] = Products::weights(load_elements(panel + vector * lanes), part);
      }

#pragma GCC unroll 24
      for (std::int64_t index = 0; index < rows * tile_vectors; ++index) {
        sums[index] = Products::add(sums[index], factors[index / tile_vectors * row_stride + part],
                                    weights[index % tile_vectors]);
      }
    }
  }
};

/// What VNNI's vpdpbusd computes, with instructions that every processor has.
struct PlainProducts {
  static constexpr std::int64_t parts = 1;

  static constexpr std::uint32_t factor(std::uint32_t word, std::int64_t /*part*/) { return word; }

  static HWY_INLINE IntegerVector weights(IntegerVector words, std::int64_t /*part*/) {
    return words;
  }

  static HWY_INLINE IntegerVector add(IntegerVector sums, std::int32_t factor,
                                      IntegerVector weights) {
    for (int index = 0; index < steps_per_word; ++index) {
      const IntegerVector bytes = hn::ShiftRightSame(weights, 8 * index) & splat_integer(0xff);
      sums += bytes * splat_integer(signed_byte(factor, index));
    }
    return sums;
  }
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

// These are in assembly for two reasons. VNNI's intrinsic would need a target of its own. And where
// GCC can see the additions, it reorders them, holds a tile's products at once and spills the sums.

struct VnniProducts : PlainProducts {
  static bool is_available() {
    constexpr bool is_wide = HWY_TARGET == HWY_AVX3;
    return is_wide ? extensions().avx512_vnni : extensions().avx_vnni;
  }

  static HWY_INLINE IntegerVector add(IntegerVector sums, std::int32_t factor,
                                      IntegerVector weights) {
    auto raw = sums.raw;
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(weights.raw), "v"(splat_integer(factor).raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0"
        : "+x"(raw)
        : "x"(weights.raw), "x"(splat_integer(factor).raw));
#endif
    return IntegerVector{raw};
  }
};

/// The even bytes and then the odd ones, each widened to 16 bits.
struct WidenedProducts {
  static constexpr std::int64_t parts = 2;

  static constexpr std::uint32_t factor(std::uint32_t word, std::int64_t part) {
    return (signed_byte(word, part) & 0xffff) | signed_byte(word, part + 2) << 16;
  }

  static HWY_INLINE IntegerVector weights(IntegerVector words, std::int64_t part) {
    const hn::Repartition<std::uint16_t, Integers> halves;
    return part == 0 ? words & splat_integer(0x00ff00ff)
                     : hn::BitCast(Integers(), hn::ShiftRight<8>(hn::BitCast(halves, words)));
  }

  static HWY_INLINE IntegerVector add(IntegerVector sums, std::int32_t factor,
                                      IntegerVector weights) {
    auto raw = sums.raw;
    decltype(raw) products;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
        : "+v"(raw), "=&v"(products)
        : "v"(weights.raw), "v"(splat_integer(factor).raw));
    return IntegerVector{raw};
  }
};

/// The method that sums four products in 16 bits before it widens them: those of the first halves
/// of two words, and those of the second halves. It is exact only for *small* factors.
struct BySmallSums {
  /// The most that the positive factors of such a sum may add up to, and the negative ones. Times a
  /// weight of 255, it fits 16 bits.
  static constexpr int limit = 127;

  /// Two rows of the panel and two factors leave room for fewer sums.
  static constexpr std::int64_t tile_rows = HWY_TARGET == HWY_AVX3 ? 4 : 3;
  static constexpr std::int64_t turn_words = 2;
  static constexpr std::int64_t turn_factors = 2;
  static constexpr bool has_extra_turns = true;

  template <std::int64_t rows>
  static HWY_INLINE void add_turn(IntegerVector* sums, const std::int32_t* factors,
                                  std::int64_t row_stride, const std::int32_t* panel) {
#pragma GCC unroll 16
    for (std::int64_t index = 0; index < rows * tile_vectors; ++index) {
      const std::int32_t* pair = factors + index / tile_vectors * row_stride;
      const std::int32_t* weights = panel + index % tile_vectors * lanes;

      auto raw = sums[index].raw;
      decltype(raw) first;
      decltype(raw) second;
      asm("vpmaddubsw %4, %3, %1; vpmaddubsw %6, %5, %2; vpaddw %2, %1, %1;"
          "vpmaddwd %7, %1, %1; vpaddd %1, %0, %0"
          : "+v"(raw), "=&v"(first), "=&v"(second)
          : "v"(load_elements(weights).raw), "v"(splat_integer(pair[0]).raw),
            "v"(load_elements(weights + panel_columns).raw), "v"(splat_integer(pair[1]).raw),
            "v"(splat_integer(0x00010001).raw));
      sums[index] = IntegerVector{raw};
    }
  }
};

#endif

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
