#include "cpu/pointwise/microkernels/pointwise.h"

#include <array>
#include <utility>

#include "primitives/scalar/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pointwise/microkernels/pointwise.cpp"
#include <hwy/foreach_target.h>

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

/// A whole vector from such a tile.
template <class T>
HWY_INLINE VectorOf<T> load_whole(const ConstTile& from, std::int64_t row, std::int64_t column) {
  const auto* first = from.row<T>(row);
  return from.column_stride == 0 ? hn::Set(Widened<T>(), *first) : load_elements(first + column);
}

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

  for (std::int64_t row = 0; row < extent.rows; ++row) {
    auto* results = result.row<Result>(row);
    for (std::int64_t column = 0; column < fast_columns; column += lanes) {
      store_elements(function(load_whole<Operand>(tiles[index], row, column)...), results + column);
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

template <auto function, class T = float>
constexpr TileRoutine binary = vector_loop<function, T, T, T>;

template <class Mask>
HWY_INLINE IntegerVector to_booleans(Mask mask) {
  return hn::IfThenElseZero(hn::RebindMask(Integers(), mask), hn::Set(Integers(), 1));
}

// clang-format off
template <class V> HWY_INLINE IntegerVector equal(V x, V y) { return to_booleans(x == y); }
template <class V> HWY_INLINE IntegerVector less(V x, V y) { return to_booleans(x < y); }

HWY_INLINE IntegerVector add_integers(IntegerVector x, IntegerVector y) { return x + y; }
HWY_INLINE IntegerVector subtract_integers(IntegerVector x, IntegerVector y) { return x - y; }
HWY_INLINE IntegerVector multiply_integers(IntegerVector x, IntegerVector y) { return x * y; }

HWY_INLINE IntegerVector is_nan(Vector x) { return to_booleans(hn::IsNaN(x)); }
HWY_INLINE IntegerVector logical_not(IntegerVector x) { return x ^ hn::Set(Integers(), 1); }
HWY_INLINE IntegerVector logical_and(IntegerVector x, IntegerVector y) { return x & y; }
HWY_INLINE IntegerVector logical_or(IntegerVector x, IntegerVector y) { return x | y; }

// clang-format on

template <class V>
HWY_INLINE IntegerVector less_or_equal(V x, V y) {
  return to_booleans(hn::Or(x < y, x == y));
}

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

template <class T>
TileRoutine comparison_routine(Function function) {
  using V = VectorOf<T>;

  // clang-format off
  switch (function) {
    case Function::equal:         return vector_loop<equal<V>, bool, T, T>;
    case Function::less:          return vector_loop<less<V>, bool, T, T>;
    case Function::less_or_equal: return vector_loop<less_or_equal<V>, bool, T, T>;
    default:                      return nullptr;
  }
  // clang-format on
}

TileRoutine integer_routine(Function function) {
  // clang-format off
  switch (function) {
    case Function::add:      return binary<add_integers, std::int32_t>;
    case Function::subtract: return binary<subtract_integers, std::int32_t>;
    case Function::multiply: return binary<multiply_integers, std::int32_t>;
    default:                 return comparison_routine<std::int32_t>(function);
  }
  // clang-format on
}

/// Positions are int64, and a causal mask or a window compares one with a row of others. These have
/// no lane of 32 bits, so the compiler makes the vectors.
template <auto function>
void position_loop(Extent extent, const ConstTile* operands, const Tile& result) {
  using Position = std::int64_t;
  const ConstTile left = operands[0];
  const ConstTile right = operands[1];

  const auto loop = [&](auto left_stride, auto right_stride) HWY_ATTR {
    for (std::int64_t row = 0; row < extent.rows; ++row) {
      const auto* x = left.row<Position>(row);
      const auto* y = right.row<Position>(row);
      auto* results = result.row<decltype(function(*x, *y))>(row);

      for (std::int64_t column = 0, end = extent.columns; column < end; ++column) {
        results[column] = function(x[column * left_stride], y[column * right_stride]);
      }
    }
  };

  const std::integral_constant<std::int64_t, 0> constant;
  const std::integral_constant<std::int64_t, 1> dense;
  const std::int64_t left_stride = left.column_stride / std::int64_t{sizeof(Position)};
  const std::int64_t right_stride = right.column_stride / std::int64_t{sizeof(Position)};

  if (left_stride == 1 && right_stride == 0) {
    loop(dense, constant);
  } else if (left_stride == 0 && right_stride == 1) {
    loop(constant, dense);
  } else {
    loop(left_stride, right_stride);
  }
}

TileRoutine position_routine(Function function) {
  // clang-format off
  switch (function) {
    case Function::subtract:      return position_loop<scalar::subtract<std::int64_t>>;
    case Function::less:          return position_loop<scalar::less<std::int64_t>>;
    case Function::less_or_equal: return position_loop<scalar::less_or_equal<std::int64_t>>;
    default:                      return nullptr;
  }
  // clang-format on
}

TileRoutine boolean_routine(Function function) {
  // clang-format off
  switch (function) {
    case Function::logical_not: return vector_loop<logical_not, bool, bool>;
    case Function::logical_and: return binary<logical_and, bool>;
    case Function::logical_or:  return binary<logical_or, bool>;
    default:                    return nullptr;
  }
  // clang-format on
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
    case Function::minimum:               return binary<minimum>;
    case Function::maximum:               return binary<maximum>;
    case Function::select:                return vector_loop<select, float, bool, float, float>;
    default:                              return comparison_routine<float>(function);
  }
  // clang-format on
}

TileRoutine find_function_routine(Function function, DataType dtype) {
  if (function == Function::quantize || function == Function::dequantize) {
    return quantization_routine<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t,
                                std::int32_t>(function, dtype);
  }
  if (dtype == DataType::float32) {
    return float_routine(function);
  }
  if (dtype == DataType::boolean) {
    return boolean_routine(function);
  }
  if (dtype == DataType::int64) {
    return position_routine(function);
  }
  return dtype == DataType::int32 ? integer_routine(function) : nullptr;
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

TileRoutine find_cast_routine(DataType from, DataType to) {
  const bool widens = to == DataType::float32;
  if (widens || from == DataType::float32) {
    const DataType other = widens ? from : to;
    if (other == DataType::float16 || other == DataType::bfloat16) {
      return other == DataType::float16 ? half_cast_routine<10>(widens)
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

TileRoutine function_routine(Function function, DataType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_function_routine)(function, dtype);
}

TileRoutine cast_routine(DataType from, DataType to) {
  return HWY_DYNAMIC_DISPATCH(find_cast_routine)(from, to);
}

}  // namespace headrace::cpu::simd
#endif
