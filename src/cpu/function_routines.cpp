#include <concepts>

#include "base/data_types.h"
#include "base/errors.h"
#include "cpu/plain_loops.h"
#include "cpu/scalar_math.h"
#include "cpu/simd/pointwise.h"
#include "cpu/tile_routines.h"

namespace headrace::cpu {
namespace {

// clang-format off
TileRoutine boolean_routine(Function function) {
  switch (function) {
    case Function::equal:         return plain_loop<scalar::equal<bool>>;
    case Function::logical_not:   return plain_loop<scalar::logical_not>;
    case Function::logical_and:   return plain_loop<scalar::logical_and>;
    case Function::logical_or:    return plain_loop<scalar::logical_or>;
    case Function::logical_xor:   return plain_loop<scalar::logical_xor>;
    default:                      return nullptr;
  }
}

template <class T>
TileRoutine number_routine(Function function) {
  switch (function) {
    case Function::negate:        return plain_loop<scalar::negate<T>>;
    case Function::absolute:      return plain_loop<scalar::absolute<T>>;
    case Function::sign:          return plain_loop<scalar::sign<T>>;
    case Function::relu:          return plain_loop<scalar::relu<T>>;
    case Function::add:           return plain_loop<scalar::add<T>>;
    case Function::subtract:      return plain_loop<scalar::subtract<T>>;
    case Function::multiply:      return plain_loop<scalar::multiply<T>>;
    case Function::divide:        return plain_loop<scalar::divide<T>>;
    case Function::remainder:     return plain_loop<scalar::remainder<T>>;
    case Function::modulo:        return plain_loop<scalar::modulo<T>>;
    case Function::power:         return plain_loop<scalar::power<T>>;
    case Function::minimum:       return plain_loop<scalar::minimum<T>>;
    case Function::maximum:       return plain_loop<scalar::maximum<T>>;
    case Function::equal:         return plain_loop<scalar::equal<T>>;
    case Function::less:          return plain_loop<scalar::less<T>>;
    case Function::less_or_equal: return plain_loop<scalar::less_or_equal<T>>;
    default:                      return nullptr;
  }
}

template <class T>
TileRoutine integer_routine(Function function) {
  switch (function) {
    case Function::bitwise_not:   return plain_loop<scalar::bitwise_not<T>>;
    case Function::bitwise_and:   return plain_loop<scalar::bitwise_and<T>>;
    case Function::bitwise_or:    return plain_loop<scalar::bitwise_or<T>>;
    case Function::bitwise_xor:   return plain_loop<scalar::bitwise_xor<T>>;
    default:                      return number_routine<T>(function);
  }
}

template <class T>
TileRoutine unsigned_routine(Function function) {
  switch (function) {
    case Function::shift_left:    return plain_loop<scalar::shift_left<T>>;
    case Function::shift_right:   return plain_loop<scalar::shift_right<T>>;
    default:                      return integer_routine<T>(function);
  }
}

template <class T>
TileRoutine float_routine(Function function) {
  switch (function) {
    case Function::reciprocal:            return plain_loop<scalar::reciprocal<T>>;
    case Function::square_root:           return plain_loop<scalar::square_root<T>>;
    case Function::exponential:           return plain_loop<scalar::exponential<T>>;
    case Function::exponential_minus_one: return plain_loop<scalar::exponential_minus_one<T>>;
    case Function::logarithm:             return plain_loop<scalar::logarithm<T>>;
    case Function::logarithm_of_one_plus: return plain_loop<scalar::logarithm_of_one_plus<T>>;
    case Function::sine:                  return plain_loop<scalar::sine<T>>;
    case Function::cosine:                return plain_loop<scalar::cosine<T>>;
    case Function::tangent:               return plain_loop<scalar::tangent<T>>;
    case Function::inverse_sine:          return plain_loop<scalar::inverse_sine<T>>;
    case Function::inverse_cosine:        return plain_loop<scalar::inverse_cosine<T>>;
    case Function::inverse_tangent:       return plain_loop<scalar::inverse_tangent<T>>;
    case Function::sinh:                  return plain_loop<scalar::sinh<T>>;
    case Function::cosh:                  return plain_loop<scalar::cosh<T>>;
    case Function::tanh:                  return plain_loop<scalar::tanh<T>>;
    case Function::inverse_sinh:          return plain_loop<scalar::inverse_sinh<T>>;
    case Function::inverse_cosh:          return plain_loop<scalar::inverse_cosh<T>>;
    case Function::inverse_tanh:          return plain_loop<scalar::inverse_tanh<T>>;
    case Function::erf:                   return plain_loop<scalar::erf<T>>;
    case Function::sigmoid:               return plain_loop<scalar::sigmoid<T>>;
    case Function::gelu:                  return plain_loop<scalar::gelu<T>>;
    case Function::gelu_tanh:             return plain_loop<scalar::gelu_tanh<T>>;
    case Function::floor:                 return plain_loop<scalar::floor<T>>;
    case Function::ceil:                  return plain_loop<scalar::ceil<T>>;
    case Function::round:                 return plain_loop<scalar::round<T>>;
    case Function::is_nan:                return plain_loop<scalar::is_nan<T>>;
    default:                              return number_routine<T>(function);
  }
}

TileRoutine select_routine(std::size_t element_bytes) {
  switch (element_bytes) {
    case 1:  return plain_loop<scalar::select<std::uint8_t>>;
    case 2:  return plain_loop<scalar::select<std::uint16_t>>;
    case 4:  return plain_loop<scalar::select<std::uint32_t>>;
    case 8:  return plain_loop<scalar::select<std::uint64_t>>;
    default: return nullptr;
  }
}

// clang-format on

TileRoutine plain_routine(Function function, DataType dtype) {
  if (function == Function::select) {
    return select_routine(size_of(dtype));
  }

  return visit_native_type(dtype, [&]<class T>(T /*zero*/) {
    if constexpr (std::same_as<T, bool>) {
      return boolean_routine(function);
    } else if constexpr (std::floating_point<T>) {
      return float_routine<T>(function);
    } else if constexpr (std::unsigned_integral<T>) {
      return unsigned_routine<T>(function);
    } else {
      return integer_routine<T>(function);
    }
  });
}

}  // namespace

TileRoutine function_routine(Function function, DataType dtype) {
  TileRoutine routine = simd::function_routine(function, dtype);
  if (routine == nullptr) {
    routine = plain_routine(function, dtype);
  }
  if (routine == nullptr) {
    fail<UnsupportedError>("{} is not defined for {}", name_of(function), dtype);
  }
  return routine;
}

}  // namespace headrace::cpu
