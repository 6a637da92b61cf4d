// Between vectors of floats and quantized bytes, whose sign is known only at run time.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_BYTES_INL_H
#undef HEADRACE_CPU_SIMD_BYTES_INL_H
#else
#define HEADRACE_CPU_SIMD_BYTES_INL_H
#endif

#include <algorithm>

#include "cpu/simd/elements-inl.h"
#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

HWY_INLINE IntegerVector splat_integer(std::int32_t value) {
  return hn::Set(Integers(), value);
}

HWY_INLINE IntegerVector load_bytes(const std::uint8_t* source, Whole /*part*/) {
  return load_elements(source);
}

/// The part begins with the first lane.
HWY_INLINE IntegerVector load_bytes(const std::uint8_t* source, Part part) {
#if HWY_TARGET == HWY_AVX3
  return IntegerVector{_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(part.mask, source))};
#else
  return load_elements<std::uint8_t>({reinterpret_cast<const std::byte*>(source), 0, 1}, part.end);
#endif
}

#if HWY_TARGET != HWY_SCALAR

/// A vector that begins with `count` bytes, and has zeros after them. It reads no more.
HWY_INLINE auto load_first_bytes(const std::uint8_t* source, std::int64_t count) {
  const hn::Repartition<std::uint8_t, Integers> bytes;
  if (count >= lanes * 4) {
    return hn::LoadU(bytes, source);
  }

#if HWY_TARGET == HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(bytes, count), bytes, source);
#else
  // Other instruction sets mask only whole words, if that.
  const std::int64_t words = count / 4;
  std::uint32_t rest = 0;
  for (std::int64_t index = count; index-- > 4 * words;) {
    rest = rest << 8 | source[index];
  }

  const Vector whole = load(reinterpret_cast<const float*>(source), lanes_between(0, words));
  const auto is_next = hn::Iota(Words(), 0) == hn::Set(Words(), words);
  return hn::BitCast(bytes,
                     hn::IfThenElse(is_next, hn::Set(Words(), rest), hn::BitCast(Words(), whole)));
#endif
}

#endif

/// Reads bytes as floats, less a zero point. A byte becomes the low bits of 2^23, so it needs no
/// conversion.
class ByteReader {
 public:
  using Element = std::uint8_t;

  ByteReader() = default;

  HWY_INLINE ByteReader(bool is_signed, int zero_point)
      : bits_(is_signed ? 0x4b000080 : 0x4b000000),
        zero_(0x1p23F + static_cast<float>(zero_point + (is_signed ? 128 : 0))) {}

  template <class Count>
  HWY_INLINE Vector read(const std::uint8_t* source, Count part) const {
    return hn::BitCast(Floats(), load_bytes(source, part) ^ splat_integer(bits_)) - splat(zero_);
  }

 private:
  std::int32_t bits_;
  float zero_;
};

/// Rounds vectors of floats, adds a zero point, and clamps them to bytes.
class BytePacker {
 public:
  BytePacker() = default;

  /// The zero point is a number of the bytes' type. The bounds are whole, and apply before it.
  HWY_INLINE BytePacker(float zero_point, bool is_signed, float lowest = -255, float highest = 255)
      : flip_(is_signed ? 0x80 : 0),
        offset_(static_cast<int>(zero_point) + flip_),
        lowest_(std::max(static_cast<int>(lowest) + offset_, 0)),
        highest_(std::min(static_cast<int>(highest) + offset_, 255)),
        only_saturates_(flip_ == 0 && lowest_ == 0 && highest_ == 255) {}

  /// For four vectors of numbers below 2^31. NaN becomes the lowest byte.
  HWY_INLINE void pack(const Vector* values, std::uint8_t* bytes) const {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    // Packing saturates, and does four vectors in three instructions. Highway's would take sixteen.
    const hn::Repartition<std::int16_t, Integers> halves;
    const hn::Repartition<std::uint8_t, Integers> quarters;
    const auto pair = [&](const Vector* two) HWY_ATTR {
#if HWY_TARGET == HWY_AVX3
      const auto raw =
          _mm512_packs_epi32(_mm512_cvtps_epi32(two[0].raw), _mm512_cvtps_epi32(two[1].raw));
#else
      const auto raw =
          _mm256_packs_epi32(_mm256_cvtps_epi32(two[0].raw), _mm256_cvtps_epi32(two[1].raw));
#endif
      return hn::SaturatedAdd(hn::Vec<decltype(halves)>{raw}, hn::Set(halves, offset_)).raw;
    };

#if HWY_TARGET == HWY_AVX3
    hn::Vec<decltype(quarters)> packed{_mm512_packus_epi16(pair(values), pair(values + 2))};
#else
    hn::Vec<decltype(quarters)> packed{_mm256_packus_epi16(pair(values), pair(values + 2))};
#endif
    if (!only_saturates_) {
      packed = hn::Clamp(packed, hn::Set(quarters, lowest_), hn::Set(quarters, highest_)) ^
               hn::Set(quarters, flip_);
    }

    // Each block of 16 bytes has got a word from each vector.
    const IntegerVector lane = hn::Iota(Integers(), 0);
    const IntegerVector order =
        hn::ShiftLeft<2>(lane & splat_integer(lanes / 4 - 1)) + hn::ShiftRight<lanes / 8>(lane);
    store_elements(hn::TableLookupLanes(hn::BitCast(Integers(), packed),
                                        hn::IndicesFromVec(Integers(), order)),
                   reinterpret_cast<std::int32_t*>(bytes));
#else
    const Vector lowest = splat(static_cast<float>(lowest_));
    for (std::int64_t index = 0; index < 4; ++index) {
      const Vector whole = round(values[index]) + splat(static_cast<float>(offset_));
      const Vector clamped = hn::IfThenElse(
          whole > lowest, hn::Min(whole, splat(static_cast<float>(highest_))), lowest);
      store_elements(hn::ConvertTo(Integers(), clamped) ^ splat_integer(flip_),
                     bytes + index * lanes);
    }
#endif
  }

 private:
  /// Bytes are unsigned until the end.
  int flip_;
  int offset_;
  int lowest_;
  int highest_;
  [[maybe_unused]] bool only_saturates_;
};

/// Stores `round(x) + zero_point`, saturated and with NaN as 0, for `count` vectors, which come in
/// fours. The zero point is a number of the bytes' type.
template <std::int64_t count>
HWY_INLINE void quantize_vectors(Vector* values, float zero_point, bool is_signed,
                                 std::uint8_t* bytes) {
#pragma GCC unroll 24
  for (std::int64_t index = 0; index < count; ++index) {
    values[index] = hn::IfThenElse(hn::IsNaN(values[index]), splat(-zero_point),
                                   hn::Min(splat(1024), values[index]));
  }

  const BytePacker packer(zero_point, is_signed);
#pragma GCC unroll 6
  for (std::int64_t first = 0; first < count; first += 4) {
    packer.pack(values + first, bytes + first * lanes);
  }
}

/// Of `size` bytes that can all be read.
template <std::size_t size>
HWY_INLINE void copy_first_bytes(const std::uint8_t* source, std::int64_t count,
                                 std::uint8_t* target) {
  if (HWY_LIKELY(count >= std::int64_t{size}) || size == 1) {
    std::memcpy(target, source, size);
    return;
  }

#if HWY_TARGET == HWY_AVX3
  const hn::FixedTag<std::uint8_t, size> tag;
  hn::BlendedStore(hn::LoadU(tag, source), hn::FirstN(tag, count), tag, target);
#else
  std::memcpy(target, source, count);
#endif
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
