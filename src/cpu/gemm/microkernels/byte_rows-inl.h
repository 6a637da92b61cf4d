// Prepares the rows of an integer product's left operand for the methods of `byte_products-inl.h`.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_BYTE_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_BYTE_ROWS_INL_H
#undef HEADRACE_CPU_SIMD_BYTE_ROWS_INL_H
#else
#define HEADRACE_CPU_SIMD_BYTE_ROWS_INL_H
#endif

#include <algorithm>
#include <bit>

#include "cpu/gemm/microkernels/byte_products-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// A prepared row is these words, and then its factors.
enum RowHeader : std::uint8_t {
  /// That of the factors.
  row_zero_point,

  /// Of the numbers, each less their zero point.
  row_sum,

  /// How many extra turns follow a row of small factors. Negative for any other row.
  row_extra_turns,

  header_words,
};

template <class Products>
std::int64_t row_words(std::int64_t depth) {
  return header_words + panel_word_rows(depth) * Products::parts;
}

/// For `ByWords`.
template <class Products>
void prepare_row(const ByteRow& row, std::int32_t* prepared) {
  const std::uint8_t* bytes = row.bytes;
  const std::uint8_t flip = row.is_signed ? 0 : sign_bit;
  const std::int64_t whole_words = row.depth / steps_per_word;
  const std::int64_t last_steps = row.depth % steps_per_word;
  std::uint32_t sum = 0;

  const auto prepare_word = [&](std::int64_t index, std::int64_t steps) {
    std::uint32_t word = 0;
    std::memcpy(&word, bytes + index * steps_per_word, steps);
    word ^= flip * 0x01010101U >> 8 * (steps_per_word - steps);

    for (std::int64_t part = 0; part < Products::parts; ++part) {
      prepared[header_words + index * Products::parts + part] =
          static_cast<std::int32_t>(Products::factor(word, part));
    }
    for (std::int64_t step = 0; step < steps_per_word; ++step) {
      sum += signed_byte(word, step);
    }
  };

  // The compiler turns this loop into vectors.
  for (std::int64_t index = 0; index < whole_words; ++index) {
    prepare_word(index, steps_per_word);
  }
  if (last_steps > 0) {
    prepare_word(whole_words, last_steps);
  }

  prepared[row_zero_point] = signed_byte(row.zero_point ^ flip, 0);
  prepared[row_sum] = static_cast<std::int32_t>(sum - prepared[row_zero_point] * row.depth);
  prepared[row_extra_turns] = -1;
}

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

/// An extra turn is the panel's row that it begins at, and its factors.
inline constexpr std::int64_t extra_turn_words = 1 + BySmallSums::turn_factors;

/// Writes a row for `BySmallSums`. Less their zero point, most activations are small as they are.
/// The numbers of a turn that are not become a sum of several small turns, of which the extra ones
/// follow the row.
class SmallRowWriter {
 public:
  SmallRowWriter(const ByteRow& row, std::int32_t* prepared)
      : row_(row),
        flip_(row.is_signed ? sign_bit : 0),
        prepared_(prepared),
        extra_turns_(prepared + header_words + panel_word_rows(row.depth)) {}

  /// Fails if that needs more room than a widened row has, which is also where it would be slower.
  bool write() {
    prepared_[row_extra_turns] = 0;
    auto* factors = reinterpret_cast<std::uint8_t*>(prepared_ + header_words);
    const ByteVector zero_point = hn::Set(Bytes(), row_.zero_point ^ flip_);
    auto sums = hn::Zero(Turns());

    for (std::int64_t first = 0; first < row_.depth; first += vector_bytes) {
      const ByteVector numbers = load_unsigned(first);
      const ByteVector above = hn::SaturatedSub(numbers, zero_point);
      const ByteVector below = hn::SaturatedSub(zero_point, numbers);
      sums += hn::SumsOf8(above) - hn::SumsOf8(below);
      store_factors(numbers - zero_point, factors, first);

      for (unsigned large = find_large_turns(above, below); large != 0; large &= large - 1) {
        if (!split_turn(first + std::countr_zero(large) * turn_steps)) {
          return false;
        }
      }
    }

    prepared_[row_zero_point] = 0;
    prepared_[row_sum] = static_cast<std::int32_t>(hn::GetLane(hn::SumOfLanes(Turns(), sums)));
    return true;
  }

 private:
  using Bytes = hn::Repartition<std::uint8_t, Integers>;
  using Turns = hn::Repartition<std::uint64_t, Integers>;
  using ByteVector = hn::Vec<Bytes>;

  static constexpr std::int64_t vector_bytes = lanes * steps_per_word;
  static constexpr std::int64_t turn_steps = BySmallSums::turn_words * steps_per_word;

  /// Past the row's end are zero points.
  HWY_INLINE ByteVector load_unsigned(std::int64_t first) const {
    if (first + vector_bytes <= row_.depth) {
      return hn::LoadU(Bytes(), row_.bytes + first) ^ hn::Set(Bytes(), flip_);
    }

    std::array<std::uint8_t, vector_bytes> padded;
    padded.fill(row_.zero_point);
    std::memcpy(padded.data(), row_.bytes + first, row_.depth - first);
    return hn::LoadU(Bytes(), padded.data()) ^ hn::Set(Bytes(), flip_);
  }

  HWY_INLINE void store_factors(ByteVector vector, std::uint8_t* factors,
                                std::int64_t first) const {
    const std::int64_t words = std::min(lanes, panel_word_rows(row_.depth - first));
    store_elements(hn::BitCast(Integers(), vector),
                   reinterpret_cast<std::int32_t*>(factors + first), words);
  }

  /// A bit for each turn whose distances from the zero point add up to more than the limit.
  static HWY_INLINE unsigned find_large_turns(ByteVector above, ByteVector below) {
    // The first and the third byte of a turn get its two sums. A large one has its top bit set.
    static_assert(BySmallSums::limit == sign_bit - 1);
    const auto sums_of = [](ByteVector sizes) HWY_ATTR {
      const auto shifted = [](ByteVector bytes, int bits) HWY_ATTR {
        return hn::BitCast(Bytes(), hn::ShiftRightSame(hn::BitCast(Turns(), bytes), bits));
      };
      const ByteVector of_both_words = hn::SaturatedAdd(sizes, shifted(sizes, 32));
      return hn::BitCast(Turns(), hn::SaturatedAdd(of_both_words, shifted(of_both_words, 8)));
    };

    const auto top_bits = (sums_of(above) | sums_of(below)) & hn::Set(Turns(), 0x00800080);
    std::array<std::uint8_t, 8> bits{};
    hn::StoreMaskBits(Turns(), top_bits != hn::Zero(Turns()), bits.data());
    return bits[0];
  }

  /// Takes from `rest` as much as is small, and stores that as a turn's factors.
  static void take_small(std::array<int, turn_steps>& rest, std::int32_t* factors) {
    std::array<std::int8_t, turn_steps> taken{};
    std::array<int, 2> most = {BySmallSums::limit, BySmallSums::limit};
    std::array<int, 2> least = {-BySmallSums::limit, -BySmallSums::limit};

    for (std::int64_t step = 0; step < turn_steps; ++step) {
      const std::int64_t half = step / 2 % 2;
      const int part = std::clamp(rest[step], least[half], most[half]);

      most[half] -= std::max(part, 0);
      least[half] -= std::min(part, 0);
      rest[step] -= part;
      taken[step] = static_cast<std::int8_t>(part);
    }
    std::memcpy(factors, taken.data(), sizeof(taken));
  }

  bool split_turn(std::int64_t first_step) {
    std::array<int, turn_steps> rest{};
    for (std::int64_t step = 0; step < std::min(turn_steps, row_.depth - first_step); ++step) {
      rest[step] = (row_.bytes[first_step + step] ^ flip_) - (row_.zero_point ^ flip_);
    }

    const std::int64_t word = first_step / steps_per_word;
    take_small(rest, prepared_ + header_words + word);

    while (rest != std::array<int, turn_steps>{}) {
      const std::int64_t used = prepared_[row_extra_turns]++ * extra_turn_words;
      if (used + extra_turn_words > panel_word_rows(row_.depth)) {
        return false;
      }
      extra_turns_[used] = static_cast<std::int32_t>(word);
      take_small(rest, extra_turns_ + used + 1);
    }
    return true;
  }

  ByteRow row_;
  std::uint8_t flip_;
  std::int32_t* prepared_;
  std::int32_t* extra_turns_;
};

#endif

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
