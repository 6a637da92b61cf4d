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
#include <utility>

#include "cpu/gemm/microkernels/integer_multiply.h"
#include "cpu/gemm/microkernels/register_tiles-inl.h"
#include "cpu/simd/bytes-inl.h"

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE::small_sums {

/// How many products share a sum of 16 bits. The fewer, the larger their factors may be.
enum class Grouping : std::int32_t {
  /// Those of the first halves of a turn's words, and those of the second halves.
  fours = 4,

  /// Those of half a word.
  pairs = 2,

  /// None do, since the factors have 16 bits.
  widened = 1,
};

/// The factors of a group are *small* if the positive ones add up to this at most, and the negative
/// ones too. Times a weight of 255, it fits.
inline constexpr int limit = 127;

inline constexpr std::int64_t turn_words = 2;
inline constexpr std::int64_t turn_steps = turn_words * steps_per_word;

/// A prepared row is this, then its factors, a vector of slack, and then its extra turns, each
/// after the panel's row that it begins at.
struct RowHeader {
  /// The same for all rows of a block.
  Grouping grouping;
  std::int32_t extra_turns;
};

inline constexpr std::int64_t header_bytes = sizeof(RowHeader);
inline constexpr std::int64_t extra_turn_words = 1 + turn_words;

/// With room for a whole vector of factors to be stored at the end.
inline std::int64_t prepared_bytes(std::int64_t depth) {
  return header_bytes + (2 * panel_word_rows(depth) + 2 * lanes) * word_bytes;
}

/// On Zen 3, splitting one of so many turns costs what a grouping saves over the next. The split
/// itself takes as long as its extra turn does in 32 columns.
inline std::int64_t turns_per_split(Grouping grouping, std::int64_t columns) {
  const std::int64_t in_many_columns = grouping == Grouping::fours ? 24 : 10;
  return in_many_columns + in_many_columns * 32 / std::max<std::int64_t>(columns, 1);
}

/// Near an end of the range, as after a ReLU, the center lies as far inside as a group of numbers
/// at that end allows. That leaves the others more room.
constexpr Centers centers_of(Grouping grouping) {
  const auto margin = static_cast<std::uint8_t>(limit / std::to_underlying(grouping));
  return {margin, static_cast<std::uint8_t>(255 - margin)};
}

/// Less their center, most activations are small as they are. The numbers of a turn that are
/// not become a sum of several small turns.
template <Grouping grouping>
class RowWriter {
 public:
  HWY_INLINE RowWriter(const ByteRows& rows, std::int64_t row, const Tile& prepared)
      : bytes_(reinterpret_cast<const std::uint8_t*>(rows.bytes.from(row, 0).data)),
        depth_(rows.extent.columns),
        flip_(rows.is_signed ? sign_bit : 0),
        center_(centers_of(grouping).nearest(*rows.zero_points.row<std::uint8_t>(row) ^ flip_)),
        header_(prepared.row<RowHeader>(row)),
        factors_(reinterpret_cast<std::int32_t*>(header_ + 1)) {
    *header_ = {grouping, 0};
  }

  /// Splits come off the allowance of turns. Fails if that runs out, or the room of a widened row.
  HWY_INLINE bool write_small(std::int64_t& allowance, std::int64_t split_cost) {
    const ByteVector center = hn::Set(Bytes(), center_);

    for (std::int64_t first = 0; first < depth_; first += vector_bytes) {
      const ByteVector numbers = load_unsigned(first);
      hn::StoreU(numbers - center, Bytes(), reinterpret_cast<std::uint8_t*>(factors_) + first);

      for (unsigned large = find_large_turns(hn::SaturatedSub(numbers, center),
                                             hn::SaturatedSub(center, numbers));
           large != 0; large &= large - 1) {
        std::array<std::uint8_t, vector_bytes> stored;
        hn::StoreU(numbers, Bytes(), stored.data());
        const std::int64_t step = std::countr_zero(large) * turn_steps;

        allowance -= split_cost;
        if (allowance < 0 || !split_turn(&stored[step], (first + step) / steps_per_word)) {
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

    alignas(16) static constexpr std::array<std::uint8_t, 16> evens_first = {
        0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15};
    auto* factors = reinterpret_cast<std::int16_t*>(factors_);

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

  using Steps = hn::FixedTag<std::int16_t, turn_steps>;
  using StepVector = hn::Vec<Steps>;

  static constexpr std::int64_t vector_bytes = lanes * steps_per_word;

  /// Of a turn.
  static constexpr std::int64_t groups = turn_steps / std::to_underlying(grouping);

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
    // The first byte of each group gets its sum. A large one has its top bit set.
    static_assert(limit == sign_bit - 1);
    const auto sums_of = [](ByteVector sizes) HWY_ATTR {
      const auto shifted = [](ByteVector bytes, int bits) HWY_ATTR {
        return hn::BitCast(Bytes(), hn::ShiftRightSame(hn::BitCast(Turns(), bytes), bits));
      };
      if constexpr (grouping == Grouping::fours) {
        sizes = hn::SaturatedAdd(sizes, shifted(sizes, 32));
      }
      return hn::BitCast(Turns(), hn::SaturatedAdd(sizes, shifted(sizes, 8)));
    };

    constexpr std::uint64_t firsts = 0x0080008000800080 >> (groups == 2 ? 32 : 0);
    const auto top_bits = (sums_of(above) | sums_of(below)) & hn::Set(Turns(), firsts);
    std::array<std::uint8_t, 8> bits{};
    hn::StoreMaskBits(Turns(), top_bits != hn::Zero(Turns()), bits.data());
    return bits[0];
  }

  /// What each of a turn's sizes may keep, after those before it in its group have kept theirs.
  static HWY_INLINE StepVector within_limit(StepVector sizes) {
    const hn::Repartition<std::uint32_t, Steps> pairs;
    const auto swap = [&](StepVector steps) HWY_ATTR {
      return hn::BitCast(Steps(), hn::RotateRight<16>(hn::BitCast(pairs, steps)));
    };

    StepVector before = hn::OddEven(swap(sizes), hn::Zero(Steps()));
    if constexpr (grouping == Grouping::fours) {
      before += hn::ShiftLeftLanes<steps_per_word>(Steps(), sizes + swap(sizes));
    }
    return hn::Clamp(hn::Set(Steps(), limit) - before, hn::Zero(Steps()), sizes);
  }

  /// Stores as much of `rest` as is small as a turn's factors, and returns what is left.
  static HWY_INLINE StepVector take_small(StepVector rest, std::int32_t* factors) {
    const hn::Rebind<std::int8_t, Steps> bytes;
    const StepVector above = hn::Max(rest, hn::Zero(Steps()));
    const StepVector taken = within_limit(above) - within_limit(above - rest);

    hn::StoreU(hn::DemoteTo(bytes, taken), bytes, reinterpret_cast<std::int8_t*>(factors));
    return rest - taken;
  }

  /// `numbers` begins with the turn's.
  HWY_INLINE bool split_turn(const std::uint8_t* numbers, std::int64_t word) {
    const hn::Rebind<std::uint8_t, Steps> bytes;
    StepVector rest = hn::PromoteTo(Steps(), hn::LoadU(bytes, numbers)) - hn::Set(Steps(), center_);

    std::int32_t* extra_turns = factors_ + panel_word_rows(depth_) + lanes;
    rest = take_small(rest, factors_ + word);

    while (!hn::AllTrue(Steps(), rest == hn::Zero(Steps()))) {
      const std::int64_t used = header_->extra_turns++ * extra_turn_words;
      if (used + extra_turn_words > panel_word_rows(depth_)) {
        return false;
      }
      extra_turns[used] = static_cast<std::int32_t>(word);
      rest = take_small(rest, extra_turns + used + 1);
    }
    return true;
  }

  const std::uint8_t* bytes_;
  std::int64_t depth_;
  std::uint8_t flip_;

  std::uint8_t center_;
  RowHeader* header_;
  std::int32_t* factors_;
};

/// Gives up once the splits have cost more than the rows so far would save.
template <Grouping grouping>
bool write_small_rows(const ByteRows& rows, std::int64_t columns, const Tile& prepared) {
  const std::int64_t turns = divide_up(rows.extent.columns, turn_steps);
  const std::int64_t split_cost = turns_per_split(grouping, columns);

  // The first rows get more than their share, so that one unusual row does not decide.
  std::int64_t allowance = 4 * turns + 2 * split_cost;

  for (std::int64_t row = 0; row < rows.extent.rows; ++row) {
    allowance += turns;
    if (!RowWriter<grouping>(rows, row, prepared).write_small(allowance, split_cost)) {
      return false;
    }
  }
  return true;
}

inline Centers prepare_rows(const ByteRows& rows, std::int64_t columns, const Tile& prepared) {
  if (write_small_rows<Grouping::fours>(rows, columns, prepared)) {
    return centers_of(Grouping::fours);
  }
  if (write_small_rows<Grouping::pairs>(rows, columns, prepared)) {
    return centers_of(Grouping::pairs);
  }

  for (std::int64_t row = 0; row < rows.extent.rows; ++row) {
    RowWriter<Grouping::widened>(rows, row, prepared).write_widened();
  }
  return centers_of(Grouping::widened);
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
HWY_INLINE void add_fours(Vector* sums, const std::byte* factors, std::int64_t row_stride,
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

/// Takes one word of the depth.
template <std::int64_t rows, std::int64_t vectors>
HWY_INLINE void add_pairs(Vector* sums, const std::byte* factors, std::int64_t row_stride,
                          const float* panel) {
#pragma GCC unroll 24
  for (std::int64_t index = 0; index < rows * vectors; ++index) {
    auto raw = sums[index].raw;
    decltype(raw) products;
    asm volatile("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
                 : "+v"(raw), "=&v"(products)
                 : "v"(load(panel + index % vectors * lanes).raw),
                   "v"(splat_word(factors + index / vectors * row_stride).raw),
                   "v"(splat_integer(0x00010001).raw));
    sums[index] = Vector{raw};
  }
}

template <Grouping grouping, std::int64_t rows, std::int64_t vectors>
HWY_INLINE void add_turn(Vector* sums, const std::byte* factors, std::int64_t row_stride,
                         const float* panel) {
  if constexpr (grouping == Grouping::fours) {
    add_fours<rows, vectors>(sums, factors, row_stride, panel);
  } else {
    add_pairs<rows, vectors>(sums, factors, row_stride, panel);
    add_pairs<rows, vectors>(sums, factors + word_bytes, row_stride, panel + vectors * lanes);
  }
}

/// The products on their way leave room for fewer sums than floats have.
template <Grouping grouping>
constexpr std::int64_t most_rows = HWY_TARGET == HWY_AVX2 && grouping == Grouping::fours ? 3 : 4;

HWY_INLINE const RowHeader& header_of(const LeftRows& left, std::int64_t row) {
  return *reinterpret_cast<const RowHeader*>(left.data + row * left.stride);
}

/// For a multiple of `rows` rows. Each turn prefetches a line, `upcoming.round_bytes` after the
/// last.
template <Grouping grouping, std::int64_t rows, std::int64_t vectors>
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

    const std::byte* factors = left.from(first, header_bytes).data;
    for (const float* panel = weights; panel != weights_end; panel += turn_words * width) {
      __builtin_prefetch(ahead, 0, 2);
      ahead += pace;
      add_turn<grouping, rows, vectors>(sums, factors, left.stride, panel);
      factors += turn_words * word_bytes;
    }

#pragma GCC unroll 4
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::byte* turn = factors + row * left.stride + lanes * word_bytes;
      for (std::int32_t count = header_of(left, first + row).extra_turns; count > 0; --count) {
        add_turn<grouping, 1, vectors>(
            sums + row * vectors, turn + word_bytes, 0,
            weights + *reinterpret_cast<const std::int32_t*>(turn) * width);
        turn += extra_turn_words * word_bytes;
      }
    }
    queue.push(sums);
  }
  upcoming.ahead = ahead;
}

template <Grouping grouping, std::size_t... index>
constexpr auto list_small_tiles(std::index_sequence<index...> /*unused*/) {
  return std::array{
      multiply_small_tiles<grouping, index / tile_vectors + 1, index % tile_vectors + 1>...};
}

template <Grouping grouping>
void multiply_small(const PanelProduct& product) {
  constexpr std::int64_t height = most_rows<grouping>;
  static constexpr auto tiles =
      list_small_tiles<grouping>(std::make_index_sequence<height * tile_vectors>());

  const std::int64_t rows = product.extent.rows;
  const std::int64_t vectors = divide_up(product.extent.columns, lanes);
  const std::int64_t turns = divide_up(product.depth, turn_words) * divide_up(rows, height);
  Prefetcher upcoming{product.upcoming.start,
                      std::min(divide_up(product.upcoming.bytes, turns + 1), cache_line_bytes)};

  const Finisher finisher(product);
  const std::int64_t rest = rows % height;
  tiles[(height - 1) * tile_vectors + vectors - 1](product, {0, rows - rest}, upcoming, finisher);
  if (rest > 0) {
    tiles[(rest - 1) * tile_vectors + vectors - 1](product, {rows - rest, rest}, upcoming,
                                                   finisher);
  }
}

inline void multiply(const PanelProduct& product) {
  const Grouping grouping = header_of(product.left, 0).grouping;

  if (grouping == Grouping::fours) {
    multiply_small<Grouping::fours>(product);
  } else if (grouping == Grouping::pairs) {
    multiply_small<Grouping::pairs>(product);
  } else {
    PanelProduct widened = product;
    widened.left = product.left.from(0, header_bytes);
    multiply_panel<WidenedProducts>(widened);
  }
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE::small_sums

HWY_AFTER_NAMESPACE();

#endif

#endif
