#include "cpu/pointwise/dense_loops.h"

#include <tuple>

#include "base/data_types.h"
#include "cpu/pointwise/plain_loops.h"
#include "platform/wide_vectors.h"
#include "primitives/scalar/casts.h"
#include "primitives/scalar/math.h"

namespace headrace::cpu {
namespace {

/// The compiler makes no vectors of loads of booleans.
using Flag = std::uint8_t;

/// One row of an operand, which is dense or else one element.
template <class T, bool is_constant>
class RowOperand {
 public:
  explicit RowOperand(const T* first) : first_(first), constant_(*first) {}

  T operator[](std::int64_t column) const { return is_constant ? constant_ : first_[column]; }

 private:
  const T* first_;
  T constant_;
};

template <auto function, class Signature = decltype(function)>
struct DenseLoop;

template <auto function, class Result, class... Operand>
struct DenseLoop<function, Result (*)(Operand...)> {
  using Indices = std::index_sequence_for<Operand...>;

  /// It takes vectors if each operand is dense or constant along the rows, and the plain loop else.
  static void run(Extent extent, const ConstTile* operands, const Tile& result) {
    constexpr std::array<std::int64_t, sizeof...(Operand)> sizes = {sizeof(Operand)...};
    constexpr std::int64_t shortest_row = 8;
    constexpr auto loops = list_loops(std::make_index_sequence<(1U << sizes.size()) - 1>());

    std::size_t constants = 0;
    bool is_regular = true;
    bool has_gaps = result.row_stride != extent.columns * std::int64_t{sizeof(Result)};
    for (std::size_t index = 0; index < sizes.size(); ++index) {
      const std::int64_t stride = operands[index].column_stride;
      constants |= stride == 0 ? 1U << index : 0;
      is_regular = is_regular && (stride == 0 || stride == sizes[index]);
      has_gaps = has_gaps || operands[index].row_stride != extent.columns * stride;
    }

    extent = has_gaps ? extent : Extent{1, extent.rows * extent.columns};
    const bool is_dense = is_regular && constants < loops.size() && extent.columns >= shortest_row;
    (is_dense ? loops[constants] : plain_loop<function>)(extent, operands, result);
  }

  template <std::size_t... constants>
  static constexpr auto list_loops(std::index_sequence<constants...> /*unused*/) {
    return std::array<TileRoutine, sizeof...(constants)>{over_rows<constants>...};
  }

  /// `constants` has a bit for each operand.
  template <std::size_t constants>
  static void over_rows(Extent extent, const ConstTile* operands, const Tile& result) {
    run_wide([&] {
      for (std::int64_t row = 0; row < extent.rows; ++row) {
        over_row<constants>(extent.columns, operands, row, result.row<Result>(row), Indices());
      }
    });
  }

  template <std::size_t constants, std::size_t... index>
  [[gnu::always_inline]] static void over_row(std::int64_t columns, const ConstTile* operands,
                                              std::int64_t row, Result* results,
                                              std::index_sequence<index...> /*unused*/) {
    const std::tuple rows{
        RowOperand<Operand, (constants >> index & 1) != 0>(operands[index].row<Operand>(row))...};

    HEADRACE_INDEPENDENT_ROUNDS
    for (std::int64_t column = 0; column < columns; ++column) {
      results[column] = function(std::get<index>(rows)[column]...);
    }
  }
};

template <auto function>
constexpr TileRoutine dense_loop = DenseLoop<function>::run;

Flag flip(Flag x) {
  return x ^ 1;
}

/// The compiler makes no vectors of a test of a double's sign.
template <class T>
T magnitude(T x) {
  if constexpr (std::floating_point<T>) {
    return std::abs(x);
  } else {
    return scalar::absolute(x);
  }
}

template <class T>
T pick(Flag condition, T x, T y) {
  return condition != 0 ? x : y;
}

// clang-format off
TileRoutine dense_logic(Function function) {
  switch (function) {
    case Function::logical_not: return dense_loop<flip>;
    case Function::logical_and: return dense_loop<scalar::bitwise_and<Flag>>;
    case Function::logical_or:  return dense_loop<scalar::bitwise_or<Flag>>;
    case Function::logical_xor: return dense_loop<scalar::bitwise_xor<Flag>>;
    case Function::equal:       return dense_loop<scalar::equal<Flag>>;
    default:                    return nullptr;
  }
}

/// These do not depend on a sign, so two types share each.
template <class Bits>
TileRoutine dense_bit_function(Function function) {
  switch (function) {
    case Function::add:         return dense_loop<scalar::add<Bits>>;
    case Function::subtract:    return dense_loop<scalar::subtract<Bits>>;
    case Function::multiply:    return dense_loop<scalar::multiply<Bits>>;
    case Function::negate:      return dense_loop<scalar::negate<Bits>>;
    case Function::equal:       return dense_loop<scalar::equal<Bits>>;
    default:                    break;
  }
  if constexpr (std::integral<Bits>) {
    switch (function) {
      case Function::bitwise_not: return dense_loop<scalar::bitwise_not<Bits>>;
      case Function::bitwise_and: return dense_loop<scalar::bitwise_and<Bits>>;
      case Function::bitwise_or:  return dense_loop<scalar::bitwise_or<Bits>>;
      case Function::bitwise_xor: return dense_loop<scalar::bitwise_xor<Bits>>;
      case Function::shift_left:  return dense_loop<scalar::shift_left<Bits>>;
      default:                    return nullptr;
    }
  } else {
    return function == Function::divide ? dense_loop<scalar::divide<Bits>> : nullptr;
  }
}

template <class T, class Bits = std::make_unsigned_t<T>>
TileRoutine dense_function(Function function) {
  switch (function) {
    case Function::absolute:      return dense_loop<magnitude<T>>;
    case Function::sign:          return dense_loop<scalar::sign<T>>;
    case Function::relu:          return dense_loop<scalar::relu<T>>;
    case Function::minimum:       return dense_loop<scalar::minimum<T>>;
    case Function::maximum:       return dense_loop<scalar::maximum<T>>;
    case Function::less:          return dense_loop<scalar::less<T>>;
    case Function::less_or_equal: return dense_loop<scalar::less_or_equal<T>>;
    default:                      return dense_bit_function<Bits>(function);
  }
}

TileRoutine dense_selection(std::size_t element_bytes) {
  switch (element_bytes) {
    case 1:  return dense_loop<pick<std::uint8_t>>;
    case 4:  return dense_loop<pick<std::uint32_t>>;
    case 8:  return dense_loop<pick<std::uint64_t>>;
    default: return nullptr;
  }
}

// clang-format on

template <class From>
std::int64_t truncate(From x) {
  return static_cast<std::int64_t>(x);
}

/// The compiler makes no vectors of a cast that saturates, so dense numbers that all fit skip that.
template <class From>
void cast_to_int64(Extent extent, const ConstTile* operands, const Tile& result) {
  const ConstTile numbers = operands[0];
  int misfits = numbers.column_stride == sizeof(From) ? 0 : 1;

  run_wide([&] {
    int found = misfits;
    for (std::int64_t row = 0; row < extent.rows && found == 0; ++row) {
      const From* first = numbers.row<From>(row);
      for (std::int64_t column = 0; column < extent.columns; ++column) {
        found |= std::abs(first[column]) < From(0x1p63) ? 0 : 1;
      }
    }
    misfits = found;
  });

  (misfits == 0 ? dense_loop<truncate<From>>
                : plain_loop<scalar::cast<From, std::int64_t>>)(extent, operands, result);
}

/// Between `Wide` and any of `Others`, in either direction.
template <class Wide, class... Others>
TileRoutine dense_cast_among(DataType from, DataType to) {
  TileRoutine routine = nullptr;
  const auto consider = [&]<class From, class To>(From /*type*/, To /*type*/) {
    using Source = std::conditional_t<std::same_as<From, bool>, Flag, From>;
    if (from != data_type_of<From> || to != data_type_of<To>) {
      return;
    }
    if constexpr (std::floating_point<From> && std::same_as<To, std::int64_t>) {
      routine = cast_to_int64<From>;
    } else {
      routine = dense_loop<scalar::cast<Source, To>>;
    }
  };
  ((consider(Wide(), Others()), consider(Others(), Wide())), ...);
  return routine;
}

}  // namespace

TileRoutine dense_function_routine(Function function, DataType dtype) {
  if (!has_wide_vectors()) {
    return nullptr;
  }
  if (function == Function::select) {
    return dense_selection(size_of(dtype));
  }

  switch (dtype) {
    case DataType::boolean:
      return dense_logic(function);
    case DataType::uint8:
      return dense_function<std::uint8_t>(function);
    case DataType::int8:
      return dense_bit_function<std::uint8_t>(function);
    case DataType::int32:
      return dense_function<std::int32_t>(function);
    case DataType::uint32:
      return function == Function::shift_right ? dense_loop<scalar::shift_right<std::uint32_t>>
                                               : dense_bit_function<std::uint32_t>(function);
    case DataType::int64:
      return dense_function<std::int64_t>(function);
    case DataType::uint64:
      return dense_bit_function<std::uint64_t>(function);
    case DataType::float64:
      return dense_function<double, double>(function);
    default:
      return nullptr;
  }
}

TileRoutine dense_cast_routine(DataType from, DataType to) {
  if (!has_wide_vectors()) {
    return nullptr;
  }
  const TileRoutine routine =
      dense_cast_among<std::int64_t, bool, std::int32_t, float, double>(from, to);
  return routine != nullptr ? routine : dense_cast_among<double, bool, float>(from, to);
}

}  // namespace headrace::cpu
