// Exact products of bytes on x86-64 without VNNI, whose vpmaddubsw saturates. docs/cpu.md has the
// method. A *turn* is two words of the depth.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_SMALL_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_SMALL_SUMS_INL_H
#undef HEADRACE_CPU_SIMD_SMALL_SUMS_INL_H
#else
#define HEADRACE_CPU_SIMD_SMALL_SUMS_INL_H
#endif

#include <algorithm>
#include <bit>

#include "cpu/gemm/microkernels/integer_multiply.h"
#include "cpu/gemm/microkernels/register_tiles-inl.h"
#include "cpu/simd/bytes-inl.h"

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE::small_sums {

/// Four products share a sum of 16 bits: those of the first halves of a turn's words, or of the
/// second halves. Their factors are *small* if the positive ones add up to this at most, and the
/// negative ones too. Times a weight of 255, it fits.
inline constexpr int limit = 127;

inline constexpr std::int64_t turn_words = 2;
inline constexpr std::int64_t turn_steps = turn_words * steps_per_word;

/// A prepared row is a word that counts its extra turns, then its factors, a vector of slack,
/// and then those turns, each after the panel's row that it begins at. A count of -1 means that the
/// factors of all rows are widened.
inline constexpr std::int64_t extra_turn_words = 1 + turn_words;

/// On Zen 3, splitting one of so many turns costs what small sums save.
inline constexpr std::int64_t turns_per_split = 16;

/// With room for a whole vector of factors to be stored at the end.
inline std::int64_t prepared_bytes(std::int64_t depth) {
  return (1 + 2 * panel_word_rows(depth) + 2 * lanes) * word_bytes;
}

/// What is taken off the numbers, which like their zero point are made unsigned. Near an end of the
/// range, as after a ReLU, it lies as far inside as four numbers at that end allow. That leaves the
/// others more room.
inline std::uint8_t center_for(std::uint8_t zero_point) {
  return std::clamp<std::uint8_t>(zero_point, limit / 4, 255 - limit / 4);
}

/// Less their center, most activations are small as they are. The numbers of a turn that are
/// not become a sum of several small turns.
class RowWriter {
 public:
  HWY_INLINE RowWriter(const ByteRows& rows, std::int64_t row, std::int32_t* prepared)
      : bytes_(reinterpret_cast<const std::uint8_t*>(rows.bytes.from(row, 0).data)),
        depth_(rows.extent.columns),
        flip_(rows.is_signed ? sign_bit : 0),
        center_(center_for(*rows.zero_points.row<std::uint8_t>(row) ^ flip_)),
        prepared_(prepared) {}

  /// Splits come off the allowance of turns. Fails if that runs out, or the room of a widened row.
  HWY_INLINE bool write_small(std::int64_t& allowance) {
    const ByteVector center = hn::Set(Bytes(), center_);
    prepared_[0] = 0;

    for (std::int64_t first = 0; first < depth_; first += vector_bytes) {
      const ByteVector numbers = load_unsigned(first);
      hn::StoreU(numbers - center, Bytes(), reinterpret_cast<std::uint8_t*>(prepared_ + 1) + first);

      for (unsigned large = find_large_turns(hn::SaturatedSub(numbers, center),
                                             hn::SaturatedSub(center, numbers));
           large != 0; large &= large - 1) {
        allowance -= turns_per_split;
        if (allowance < 0 || !split_turn(first + std::countr_zero(large) * turn_steps)) {
          return false;
        }
      }
    }
    return true;
  }

  /// Each word becomes two of 16-bit numbers: its even bytes, and then its odd ones.
  HWY_INLINE void write_widened() const {
    const hn::Repartition<std::int16_t, Integers> halves;
    const hn::Rebind<std::uint8_t, decltype(halves)> fewer_bytes;
    prepared_[0] = -1;

    alignas(16) static constexpr std::array<std::uint8_t, 16> evens_first = {
        0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15};
    auto* factors = reinterpret_cast<std::int16_t*>(prepared_ + 1);

    for (std::int64_t first = 0; first < depth_; first += vector_bytes) {
      const ByteVector numbers =
          hn::TableLookupBytes(load_unsigned(first), hn::LoadDup128(Bytes(), evens_first.data()));
      const auto store_half = [&](auto half, std::int64_t offset) HWY_ATTR {
        hn::StoreU(hn::PromoteTo(halves, half) - hn::Set(halves, center_), halves,
                   factors + first + offset);
      };
      store_half(hn::LowerHalf(fewer_bytes, numbers), 0);
      store_half(hn::UpperHalf(fewer_bytes, numbers), vector_bytes / 2);
    }
  }

 private:
  using Bytes = hn::Repartition<std::uint8_t, Integers>;
  using Turns = hn::Repartition<std::uint64_t, Integers>;
  using ByteVector = hn::Vec<Bytes>;

  static constexpr std::int64_t vector_bytes = lanes * steps_per_word;

  /// Past the row's end, numbers are the center.
  HWY_INLINE ByteVector load_unsigned(std::int64_t first) const {
    const ByteVector flip = hn::Set(Bytes(), flip_);
    if (first + vector_bytes <= depth_) {
      return hn::LoadU(Bytes(), bytes_ + first) ^ flip;
    }
    return hn::IfThenElse(hn::FirstN(Bytes(), depth_ - first),
                          load_first_bytes(bytes_ + first, depth_ - first) ^ flip,
                          hn::Set(Bytes(), center_));
  }

  /// A bit for each turn whose distances from the zero point add up to more than the limit.
  static HWY_INLINE unsigned find_large_turns(ByteVector above, ByteVector below) {
    // The first and the third byte of a turn get its two sums. A large one has its top bit set.
    static_assert(limit == sign_bit - 1);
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
    std::array<int, 2> most = {limit, limit};
    std::array<int, 2> least = {-limit, -limit};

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

  HWY_NOINLINE bool split_turn(std::int64_t first_step) {
    std::array<int, turn_steps> rest{};
    for (std::int64_t step = 0; step < std::min(turn_steps, depth_ - first_step); ++step) {
      rest[step] = (bytes_[first_step + step] ^ flip_) - center_;
    }

    const std::int64_t word = first_step / steps_per_word;
    std::int32_t* extra_turns = prepared_ + 1 + panel_word_rows(depth_) + lanes;
    take_small(rest, prepared_ + 1 + word);

    while (rest != std::array<int, turn_steps>{}) {
      const std::int64_t used = prepared_[0]++ * extra_turn_words;
      if (used + extra_turn_words > panel_word_rows(depth_)) {
        return false;
      }
      extra_turns[used] = static_cast<std::int32_t>(word);
      take_small(rest, extra_turns + used + 1);
    }
    return true;
  }

  const std::uint8_t* bytes_;
  std::int64_t depth_;
  std::uint8_t flip_;

  std::uint8_t center_;
  std::int32_t* prepared_;
};

inline void prepare_rows(const ByteRows& rows, const Tile& prepared) {
  // The first rows get more than their share, so that one unusual row does not decide.
  const std::int64_t turns = divide_up(rows.extent.columns, turn_steps);
  std::int64_t allowance = 4 * turns;
  bool is_small = true;

  for (std::int64_t row = 0; row < rows.extent.rows && is_small; ++row) {
    allowance += turns;
    is_small = RowWriter(rows, row, prepared.row<std::int32_t>(row)).write_small(allowance);
  }
  for (std::int64_t row = 0; row < rows.extent.rows && !is_small; ++row) {
    RowWriter(rows, row, prepared.row<std::int32_t>(row)).write_widened();
  }
}

// The products are in assembly: where GCC can see the additions, it reorders them, holds a tile's
// products at once and spills the sums.

struct WidenedProducts {
  static constexpr std::int64_t parts = 2;
  static constexpr bool has_integer_sums = true;

  static HWY_INLINE Vector weights(Vector words, std::int64_t part) {
    const hn::Repartition<std::uint16_t, Integers> halves;
    const auto pairs = hn::BitCast(halves, words);
    return hn::BitCast(Floats(),
                       part == 0 ? pairs & hn::Set(halves, 0xff) : hn::ShiftRight<8>(pairs));
  }

  static HWY_INLINE Vector add(Vector sums, Vector factor, Vector weights) {
    auto raw = sums.raw;
    decltype(raw) products;
    asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                 : "+v"(raw), "=&v"(products)
                 : "v"(weights.raw), "v"(factor.raw));
    return Vector{raw};
  }
};

template <std::int64_t rows, std::int64_t vectors>
HWY_INLINE void add_turn(Vector* sums, const std::byte* factors, std::int64_t row_stride,
                         const float* panel) {
#pragma GCC unroll 16
  for (std::int64_t index = 0; index < rows * vectors; ++index) {
    const std::byte* pair = factors + index / vectors * row_stride;
    const float* weights = panel + index % vectors * lanes;

    auto raw = sums[index].raw;
    decltype(raw) first;
    decltype(raw) second;
    asm("vpmaddubsw %4, %3, %1; vpmaddubsw %6, %5, %2; vpaddw %2, %1, %1;"
        "vpmaddwd %7, %1, %1; vpaddd %1, %0, %0"
        : "+v"(raw), "=&v"(first), "=&v"(second)
        : "v"(load(weights).raw), "v"(splat_word(pair).raw),
          "v"(load(weights + vectors * lanes).raw), "v"(splat_word(pair + word_bytes).raw),
          "v"(splat_integer(0x00010001).raw));
    sums[index] = Vector{raw};
  }
}

/// Two rows of the panel and two factors leave room for fewer sums than floats have.
inline constexpr std::int64_t most_rows = HWY_TARGET == HWY_AVX3 ? 4 : 3;

HWY_INLINE std::int32_t extra_turns_of(const LeftRows& left, std::int64_t row) {
  return *reinterpret_cast<const std::int32_t*>(left.data + row * left.stride);
}

/// For a multiple of `rows` rows. Each turn prefetches a line, `upcoming.round_bytes` after the
/// last.
template <std::int64_t rows, std::int64_t vectors>
void multiply_small_tiles(const PanelProduct& product, Range range, Prefetcher& upcoming,
                          const Finisher& finisher) {
  constexpr std::int64_t width = vectors * lanes;
  const LeftRows left{product.left.data, product.left.stride};
  const auto* weights = reinterpret_cast<const float*>(product.panel);
  const float* weights_end = weights + next_multiple(product.depth, turn_words) * width;
  auto [ahead, pace] = upcoming;

  typename SumQueue<rows, vectors>::Storage storage;
  SumQueue<rows, vectors> queue(storage, &finisher, range);

  for (std::int64_t first = range.first; first < range.end(); first += rows) {
    Vectors<rows * vectors> sums;
    finisher.begin<rows, vectors>(sums);

    const std::byte* factors = left.from(first, word_bytes).data;
    for (const float* panel = weights; panel != weights_end; panel += turn_words * width) {
      __builtin_prefetch(ahead, 0, 2);
      ahead += pace;
      add_turn<rows, vectors>(sums, factors, left.stride, panel);
      factors += turn_words * word_bytes;
    }

#pragma GCC unroll 4
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::byte* turn = factors + row * left.stride + lanes * word_bytes;
      for (std::int32_t count = extra_turns_of(left, first + row); count > 0; --count) {
        add_turn<1, vectors>(sums + row * vectors, turn + word_bytes, 0,
                             weights + *reinterpret_cast<const std::int32_t*>(turn) * width);
        turn += extra_turn_words * word_bytes;
      }
    }
    queue.push(sums);
  }
  upcoming.ahead = ahead;
}

template <std::size_t... index>
constexpr auto list_small_tiles(std::index_sequence<index...> /*unused*/) {
  return std::array{multiply_small_tiles<index / tile_vectors + 1, index % tile_vectors + 1>...};
}

inline void multiply(const PanelProduct& product) {
  static constexpr auto tiles =
      list_small_tiles(std::make_index_sequence<most_rows * tile_vectors>());

  if (extra_turns_of(product.left, 0) < 0) {
    PanelProduct widened = product;
    widened.left = product.left.from(0, word_bytes);
    multiply_panel<WidenedProducts>(widened);
    return;
  }

  const std::int64_t rows = product.extent.rows;
  const std::int64_t vectors = divide_up(product.extent.columns, lanes);
  const std::int64_t turns = divide_up(product.depth, turn_words) * divide_up(rows, most_rows);
  Prefetcher upcoming{product.upcoming.start,
                      std::min(divide_up(product.upcoming.bytes, turns + 1), cache_line_bytes)};

  const Finisher finisher(product);
  const std::int64_t rest = rows % most_rows;
  tiles[(most_rows - 1) * tile_vectors + vectors - 1](product, {0, rows - rest}, upcoming,
                                                      finisher);
  if (rest > 0) {
    tiles[(rest - 1) * tile_vectors + vectors - 1](product, {rows - rest, rest}, upcoming,
                                                   finisher);
  }
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE::small_sums

HWY_AFTER_NAMESPACE();

#endif

#endif
