// clang-format off
#include "cpu/pointwise/microkernels/interleaving.h"
#include "cpu/pointwise/microkernels/pointwise.h"
// clang-format on

#include <array>
#include <tuple>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pointwise/microkernels/pointwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pointwise/microkernels/arcs-inl.h"
#include "cpu/simd/bytes-inl.h"
#include "cpu/simd/halves-inl.h"
#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE bool is_dense_or_constant(const ConstTile& tile) {
  return tile.column_stride == sizeof(T) || tile.column_stride == 0;
}

/// So many vectors are computed together, since the steps of each wait for each other.
constexpr std::int64_t interleaved = lanes >= 8 ? 4 : 1;

/// Reads whole vectors along a row of such a tile. A branch on its kind would keep the compiler
/// from interleaving them, so a constant is read from copies of it.
template <class T>
class RowReader {
 public:
  /// `room` holds `interleaved` vectors.
  explicit RowReader(std::byte* room) : copies_(reinterpret_cast<T*>(room)) {}

  HWY_INLINE void start(const ConstTile& tile, std::int64_t row) {
    const bool is_constant = tile.column_stride == 0;
    if (is_constant && (row == 0 || tile.row_stride != 0)) {
      for (std::int64_t vector = 0; vector < interleaved; ++vector) {
        store_elements(hn::Set(Widened<T>(), tile.at<T>(row, 0)), &copies_[vector * lanes]);
      }
    }
    first_ = is_constant ? copies_ : tile.row<T>(row);
    column_mask_ = is_constant ? 0 : -1;
  }

  HWY_INLINE VectorOf<T> load(std::int64_t column, std::int64_t vector = 0) const {
    return load_elements(first_ + (column & column_mask_) + vector * lanes);
  }

 private:
  T* copies_;
  const T* first_ = nullptr;
  std::int64_t column_mask_ = 0;
};

template <auto function, class Result, class... Operand, std::size_t... index>
HWY_INLINE void loop_over_tile(Extent extent, const ConstTile* operands, const Tile& result_tile,
                               std::index_sequence<index...> /*unused*/) {
  // Copies, because the compiler must assume that a vector store can change anything else.
  const std::array tiles = {operands[index]...};
  const Tile result = result_tile;

  // Rows with no gaps between them are one, which has only one partial vector.
  if (result.row_stride == extent.columns * std::int64_t{sizeof(Result)} &&
      ((tiles[index].row_stride == extent.columns * tiles[index].column_stride) && ...)) {
    extent = {1, extent.rows * extent.columns};
  }

  const bool is_fast = (is_dense_or_constant<Operand>(tiles[index]) && ...);
  const std::int64_t fast_columns = is_fast ? extent.columns / lanes * lanes : 0;

  using Room = std::array<std::byte, interleaved * lanes * float_bytes>;
  alignas(cache_line_bytes) std::array<Room, sizeof...(Operand)> rooms;
  std::tuple readers{RowReader<Operand>(rooms[index].data())...};

  for (std::int64_t row = 0; row < extent.rows && fast_columns > 0; ++row) {
    auto* results = result.row<Result>(row);
    (std::get<index>(readers).start(tiles[index], row), ...);

    std::int64_t column = 0;
    for (; column + interleaved * lanes <= fast_columns; column += interleaved * lanes) {
      VectorOf<Result> outcomes[interleaved];  // NOLINT(modernize-avoid-c-arrays): as `Vectors`
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < interleaved; ++vector) {
        outcomes[vector] = function(std::get<index>(readers).load(column, vector)...);
      }
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < interleaved; ++vector) {
        store_elements(outcomes[vector], results + column + vector * lanes);
      }
    }

    for (; column < fast_columns; column += lanes) {
      store_elements(function(std::get<index>(readers).load(column)...), results + column);
    }
  }

  // Rows are innermost, so that they share what follows from the count.
  for (std::int64_t column = fast_columns; column < extent.columns; column += lanes) {
    const std::int64_t count = std::min(lanes, extent.columns - column);
    for (std::int64_t row = 0; row < extent.rows; ++row) {
      store_elements(function(load_elements<Operand>(tiles[index].from(row, column), count)...),
                     result.row<Result>(row) + column, count);
    }
  }
}

/// The `TileRoutine` that calls `function` on a vector of each operand at a time.
template <auto function, class Result, class... Operand>
void vector_loop(Extent extent, const ConstTile* operands, const Tile& result) {
  loop_over_tile<function, Result, Operand...>(extent, operands, result,
                                               std::index_sequence_for<Operand...>());
}

template <auto function>
constexpr TileRoutine unary = vector_loop<function, float, float>;

template <auto function, class Result = float>
constexpr TileRoutine binary = vector_loop<function, Result, float, float>;

template <class Mask>
HWY_INLINE IntegerVector to_booleans(Mask mask) {
  return hn::IfThenElseZero(hn::RebindMask(Integers(), mask), hn::Set(Integers(), 1));
}

// clang-format off
HWY_INLINE IntegerVector equal(Vector x, Vector y) { return to_booleans(x == y); }
HWY_INLINE IntegerVector less(Vector x, Vector y) { return to_booleans(x < y); }
HWY_INLINE IntegerVector less_or_equal(Vector x, Vector y) { return to_booleans(x <= y); }
HWY_INLINE IntegerVector is_nan(Vector x) { return to_booleans(hn::IsNaN(x)); }

// clang-format on

HWY_INLINE Vector select(IntegerVector condition, Vector if_true, Vector if_false) {
  return hn::IfThenElse(hn::RebindMask(Floats(), condition == hn::Zero(Integers())), if_false,
                        if_true);
}

template <class From, class To>
HWY_INLINE VectorOf<To> cast(VectorOf<From> x) {
  if constexpr (std::same_as<To, bool>) {
    return to_booleans(hn::Not(x == hn::Zero(Widened<From>())));
  } else if constexpr (std::same_as<From, float> == std::same_as<To, float>) {
    return x;
  } else if constexpr (std::same_as<To, float>) {
    return hn::ConvertTo(Floats(), x);
  } else if constexpr (std::same_as<To, std::int32_t>) {
    return hn::ConvertTo(Integers(), hn::IfThenZeroElse(hn::IsNaN(x), x));
  } else {
    const Vector lowest = splat(std::numeric_limits<To>::min());
    const Vector highest = splat(std::numeric_limits<To>::max());
    return truncate(std::is_signed_v<To>
                        ? hn::IfThenZeroElse(hn::IsNaN(x), hn::Clamp(x, lowest, highest))
                        : hn::IfThenElseZero(x > lowest, hn::Min(x, highest)));
  }
}

template <class T>
HWY_INLINE IntegerVector quantize(Vector x, Vector scale, Vector zero_point) {
  return cast<float, T>(round(x / scale) + zero_point);
}

HWY_INLINE Vector dequantize(IntegerVector x, Vector scale, Vector zero_point) {
  return (hn::ConvertTo(Floats(), x) - zero_point) * scale;
}

/// Quantizes four vectors with the bits of a division, which takes 3 to 16 cycles for each.
HWY_INLINE void quantize_by_reciprocal(const float* numbers, float scale, float reciprocal,
                                       float zero_point, bool is_signed, std::uint8_t* bytes) {
  // Until it saturates, a product lies within 2^-14 of the quotient. So both round alike, unless
  // they are near to a tie, as one in 60 of these calls finds. NaN counts as near.
  const Vector safe_distance = splat(0.5F - 0x1p-13F);
  auto are_safe = hn::FirstN(Floats(), lanes);

  Vectors<4> steps;
#pragma GCC unroll 4
  for (std::int64_t index = 0; index < 4; ++index) {
    steps[index] = load(numbers + index * lanes) * splat(reciprocal);
    are_safe = hn::And(are_safe, hn::Abs(steps[index] - round(steps[index])) < safe_distance);
    steps[index] = hn::Min(steps[index], splat(1024));
  }

  if (HWY_LIKELY(hn::AllTrue(Floats(), are_safe))) {
    BytePacker(zero_point, is_signed).pack(steps, bytes);
    return;
  }

#pragma GCC unroll 4
  for (std::int64_t index = 0; index < 4; ++index) {
    steps[index] = load(numbers + index * lanes) / splat(scale);
  }
  quantize_vectors<4>(steps, zero_point, is_signed, bytes);
}

/// Dense rows with one ordinary scale and zero point go four vectors at a time.
template <class T>
void quantize_to_bytes(Extent extent, const ConstTile* operands, const Tile& result) {
  const auto is_number = [&](const ConstTile& tile) {
    return tile.column_stride == 0 && (tile.row_stride == 0 || extent.rows == 1);
  };
  std::int64_t done = 0;

  if (extent.rows > 0 && extent.columns >= 4 * lanes && operands[0].column_stride == float_bytes &&
      is_number(operands[1]) && is_number(operands[2])) {
    const float scale = operands[1].at<float>(0, 0);
    const float zero_point = operands[2].at<float>(0, 0);
    const bool is_ordinary =
        scale > 0x1p-100F && scale < 0x1p100F &&
        zero_point == static_cast<float>(hn::GetLane(cast<float, T>(splat(zero_point))));
    done = is_ordinary ? extent.columns / (4 * lanes) * (4 * lanes) : 0;

    for (std::int64_t row = 0; row < extent.rows; ++row) {
      const auto* numbers = operands[0].row<float>(row);
      auto* bytes = result.row<std::uint8_t>(row);
      for (std::int64_t column = 0; column < done; column += 4 * lanes) {
        quantize_by_reciprocal(numbers + column, scale, 1 / scale, zero_point, std::is_signed_v<T>,
                               bytes + column);
      }
    }
  }

  if (done < extent.columns) {
    const std::array rest = {operands[0].from(0, done), operands[1], operands[2]};
    vector_loop<quantize<T>, T, float, float, float>({extent.rows, extent.columns - done},
                                                     rest.data(), result.from(0, done));
  }
}

template <class T, class... Others>
TileRoutine quantization_routine(Function function, DataType dtype) {
  if constexpr (sizeof(T) == 1) {
    if (dtype == data_type_of<T> && function == Function::quantize) {
      return quantize_to_bytes<T>;
    }
  }
  if (dtype == data_type_of<T>) {
    return function == Function::quantize ? vector_loop<quantize<T>, T, float, float, float>
                                          : vector_loop<dequantize, float, T, float, float>;
  }
  if constexpr (sizeof...(Others) > 0) {
    return quantization_routine<Others...>(function, dtype);
  }
  return nullptr;
}

TileRoutine float_routine(Function function) {
  // clang-format off
  switch (function) {
    case Function::negate:                return unary<negate>;
    case Function::absolute:              return unary<absolute>;
    case Function::reciprocal:            return unary<reciprocal>;
    case Function::square_root:           return unary<square_root>;
    case Function::exponential:           return unary<exponential>;
    case Function::exponential_minus_one: return unary<exponential_minus_one>;
    case Function::logarithm:             return unary<logarithm>;
    case Function::logarithm_of_one_plus: return unary<logarithm_of_one_plus>;
    case Function::sine:                  return unary<sine>;
    case Function::cosine:                return unary<cosine>;
    case Function::inverse_sine:          return unary<inverse_sine>;
    case Function::inverse_cosine:        return unary<inverse_cosine>;
    case Function::inverse_tangent:       return unary<inverse_tangent>;
    case Function::is_nan:                return vector_loop<is_nan, bool, float>;
    case Function::tanh:                  return unary<tanh>;
    case Function::erf:                   return unary<erf>;
    case Function::sigmoid:               return unary<sigmoid>;
    case Function::relu:                  return unary<relu>;
    case Function::gelu:                  return unary<gelu>;
    case Function::gelu_tanh:             return unary<gelu_tanh>;
    case Function::floor:                 return unary<floor>;
    case Function::ceil:                  return unary<ceil>;
    case Function::round:                 return unary<round>;
    case Function::add:                   return binary<add>;
    case Function::subtract:              return binary<subtract>;
    case Function::multiply:              return binary<multiply>;
    case Function::divide:                return binary<divide>;
    case Function::minimum:               return binary<minimum<Vector>>;
    case Function::maximum:               return binary<maximum<Vector>>;
    case Function::select:                return vector_loop<select, float, bool, float, float>;
    case Function::equal:                 return binary<equal, bool>;
    case Function::less:                  return binary<less, bool>;
    case Function::less_or_equal:         return binary<less_or_equal, bool>;
    default:                              return nullptr;
  }
  // clang-format on
}

TileRoutine find_function_routine(Function function, DataType dtype) {
  if (function == Function::quantize || function == Function::dequantize) {
    return quantization_routine<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t,
                                std::int32_t>(function, dtype);
  }
  return dtype == DataType::float32 ? float_routine(function) : nullptr;
}

// clang-format off
HWY_INLINE Vector scale_and_shift(Vector x, Vector scale, Vector shift) { return x * scale + shift; }
HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) { return minimum(maximum(x, low), high); }
HWY_INLINE Vector capped_relu(Vector x, Vector high) { return minimum(relu(x), high); }

// clang-format on

TileRoutine find_pair_routine(Function first, Function second) {
  if (first == Function::multiply && second == Function::add) {
    return vector_loop<scale_and_shift, float, float, float, float>;
  }
  if (first == Function::maximum && second == Function::minimum) {
    return vector_loop<clamp, float, float, float, float>;
  }
  return first == Function::relu && second == Function::minimum ? binary<capped_relu> : nullptr;
}

/// Between `Wide` and any of `Others`, in either direction.
template <class Wide, class... Others>
TileRoutine cast_routine_among(DataType from, DataType to) {
  struct Entry {
    DataType from;
    DataType to;
    TileRoutine routine;
  };

  constexpr DataType wide = data_type_of<Wide>;
  for (const Entry& entry :
       {Entry{wide, data_type_of<Others>, vector_loop<cast<Wide, Others>, Others, Wide>}...,
        Entry{data_type_of<Others>, wide, vector_loop<cast<Others, Wide>, Wide, Others>}...}) {
    if (entry.from == from && entry.to == to) {
      return entry.routine;
    }
  }
  return nullptr;
}

template <int fraction_bits>
TileRoutine half_cast_routine(bool widens) {
  using Format = HalfFormat<fraction_bits>;
  return widens ? vector_loop<Format::widen, float, std::uint16_t>
                : vector_loop<Format::narrow, std::uint16_t, float>;
}

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

/// Dense rows take the processor's own casts, which only need a NaN's payload dropped.
template <bool widens>
void cast_float16(Extent extent, const ConstTile* operands, const Tile& result) {
  const hn::Rebind<hwy::float16_t, Floats> halves;
  const Vector not_a_number = splat(std::numeric_limits<float>::quiet_NaN());
  const bool is_dense = operands[0].column_stride == (widens ? 2 : float_bytes);
  const std::int64_t done = is_dense ? extent.columns / lanes * lanes : 0;

  for (std::int64_t row = 0; row < extent.rows; ++row) {
    const auto* from = operands[0].row<std::conditional_t<widens, std::uint16_t, float>>(row);
    auto* to = result.row<std::conditional_t<widens, float, hwy::float16_t>>(row);

    for (std::int64_t column = 0; column < done; column += lanes) {
      if constexpr (widens) {
        const Vector x = load_float16(from + column);
        store(hn::IfThenElse(hn::IsNaN(x), not_a_number, x), to + column);
      } else {
        const Vector x = load(from + column);
        const Vector plain = hn::IfThenElse(hn::IsNaN(x), hn::CopySign(not_a_number, x), x);
        hn::StoreU(hn::DemoteTo(halves, plain), halves, to + column);
      }
    }
  }

  const ConstTile rest = operands[0].from(0, done);
  half_cast_routine<10>(widens)({extent.rows, extent.columns - done}, &rest, result.from(0, done));
}

TileRoutine float16_cast_routine(bool widens) {
  return widens ? cast_float16<true> : cast_float16<false>;
}

#else

constexpr auto float16_cast_routine = half_cast_routine<10>;

#endif

TileRoutine find_cast_routine(DataType from, DataType to) {
  const bool widens = to == DataType::float32;
  if (widens || from == DataType::float32) {
    const DataType other = widens ? from : to;
    if (other == DataType::float16 || other == DataType::bfloat16) {
      return other == DataType::float16 ? float16_cast_routine(widens)
                                        : half_cast_routine<7>(widens);
    }
    return cast_routine_among<float, bool, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t,
                              std::int32_t>(from, to);
  }
  return cast_routine_among<std::int32_t, bool, std::int8_t, std::uint8_t>(from, to);
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_function_routine);
HWY_EXPORT(find_cast_routine);
HWY_EXPORT(find_pair_routine);

TileRoutine function_routine(Function function, DataType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_function_routine)(function, dtype);
}

TileRoutine cast_routine(DataType from, DataType to) {
  return HWY_DYNAMIC_DISPATCH(find_cast_routine)(from, to);
}

TileRoutine pair_routine(Function first, Function second) {
  return HWY_DYNAMIC_DISPATCH(find_pair_routine)(first, second);
}

}  // namespace headrace::cpu::simd
#endif
