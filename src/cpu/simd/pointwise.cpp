#include <array>
#include <utility>

#include "cpu/simd/routines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/pointwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// Up to a vector of a row's elements, which are any number of bytes apart.
template <class Tag>
HWY_INLINE auto load_spaced(Tag tag, const std::byte* first, std::int64_t stride,
                            std::int64_t count) {
  std::array<hn::TFromD<Tag>, lanes> elements{};
  for (std::int64_t lane = 0; lane < count; ++lane) {
    std::memcpy(&elements[lane], first + lane * stride, sizeof(elements[0]));
  }
  return hn::LoadU(tag, elements.data());
}

HWY_INLINE bool is_dense_or_constant(const ConstTile& tile) {
  return tile.column_stride == float_bytes || tile.column_stride == 0;
}

/// A whole vector from such a tile.
HWY_INLINE Vector load_whole(const ConstTile& from, std::int64_t row, std::int64_t column) {
  const auto* first = from.row<float>(row);
  return from.column_stride == 0 ? splat(*first) : load(first + column);
}

HWY_INLINE Vector load_floats(const ConstTile& from, std::int64_t count) {
  if (from.column_stride == float_bytes) {
    return load(from.row<float>(0), count);
  }
  if (from.column_stride == 0) {
    return splat(from.at<float>(0, 0));
  }
  return load_spaced(Floats(), from.data, from.column_stride, count);
}

HWY_INLINE auto load_falsehoods(const ConstTile& from, std::int64_t count) {
  const hn::Rebind<std::uint8_t, Floats> tag;
  const auto bytes =
      from.column_stride == 1 && count == lanes ? hn::LoadU(tag, from.row<std::uint8_t>(0))
      : from.column_stride == 0                 ? hn::Set(tag, from.at<std::uint8_t>(0, 0))
                                : load_spaced(tag, from.data, from.column_stride, count);
  return hn::RebindMask(Floats(), hn::PromoteTo(Integers(), bytes) == hn::Zero(Integers()));
}

/// `index` counts the operands.
template <auto function, std::size_t... index>
void vector_loop(Extent extent, const ConstTile* operands, const Tile& result_tile) {
  // Copies, because the compiler must assume that a vector store can change anything else.
  const std::array tiles = {operands[index]...};
  const Tile result = result_tile;

  const bool is_fast = (is_dense_or_constant(tiles[index]) && ...);
  const std::int64_t fast_columns = is_fast ? extent.columns / lanes * lanes : 0;

  for (std::int64_t row = 0; row < extent.rows; ++row) {
    auto* results = result.row<float>(row);
    for (std::int64_t column = 0; column < fast_columns; column += lanes) {
      store(function(load_whole(tiles[index], row, column)...), results + column);
    }
  }

  if (fast_columns == extent.columns) {
    return;
  }
  for (std::int64_t row = 0; row < extent.rows; ++row) {
    for (std::int64_t column = fast_columns; column < extent.columns; column += lanes) {
      const std::int64_t count = std::min(lanes, extent.columns - column);
      store(function(load_floats(tiles[index].from(row, column), count)...),
            result.row<float>(row) + column, count);
    }
  }
}

void select(Extent extent, const ConstTile* operands, const Tile& result_tile) {
  const ConstTile condition = operands[0];
  const ConstTile if_true = operands[1];
  const ConstTile if_false = operands[2];
  const Tile result = result_tile;

  for (std::int64_t row = 0; row < extent.rows; ++row) {
    for (std::int64_t column = 0; column < extent.columns; column += lanes) {
      const std::int64_t count = std::min(lanes, extent.columns - column);
      const Vector chosen = hn::IfThenElse(load_falsehoods(condition.from(row, column), count),
                                           load_floats(if_false.from(row, column), count),
                                           load_floats(if_true.from(row, column), count));
      store(chosen, result.row<float>(row) + column, count);
    }
  }
}

template <auto function>
constexpr TileRoutine unary = vector_loop<function, 0>;

template <auto function>
constexpr TileRoutine binary = vector_loop<function, 0, 1>;

TileRoutine find_routine(Function function) {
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
    case Function::select:                return select;
    default:                              return nullptr;
  }
  // clang-format on
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_routine);

TileRoutine float_routine(Function function) {
  return HWY_DYNAMIC_DISPATCH(find_routine)(function);
}

}  // namespace headrace::cpu::simd
#endif
