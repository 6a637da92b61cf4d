#pragma once

#include "primitives/pointwise.h"
#include "primitives/scalar/math.h"

// Which function of scalar/math.h each `Function` is, for each type. A visitor is called with that
// as a `Named`. Where the type has no such function, the result is a default `Visitor::Result`.

namespace headrace::scalar {

template <auto function>
struct Named {};

// clang-format off
template <class Visitor>
HOST_DEVICE typename Visitor::Result
visit_boolean_function(Function function, const Visitor& visit) {
  switch (function) {
    case Function::equal:         return visit(Named<equal<bool>>());
    case Function::logical_not:   return visit(Named<logical_not>());
    case Function::logical_and:   return visit(Named<logical_and>());
    case Function::logical_or:    return visit(Named<logical_or>());
    case Function::logical_xor:   return visit(Named<logical_xor>());
    default:                      return {};
  }
}

template <class T, class Visitor>
HOST_DEVICE typename Visitor::Result
visit_number_function(Function function, const Visitor& visit) {
  switch (function) {
    case Function::negate:        return visit(Named<negate<T>>());
    case Function::absolute:      return visit(Named<absolute<T>>());
    case Function::sign:          return visit(Named<sign<T>>());
    case Function::relu:          return visit(Named<relu<T>>());
    case Function::add:           return visit(Named<add<T>>());
    case Function::subtract:      return visit(Named<subtract<T>>());
    case Function::multiply:      return visit(Named<multiply<T>>());
    case Function::divide:        return visit(Named<divide<T>>());
    case Function::remainder:     return visit(Named<remainder<T>>());
    case Function::modulo:        return visit(Named<modulo<T>>());
    case Function::power:         return visit(Named<power<T>>());
    case Function::minimum:       return visit(Named<minimum<T>>());
    case Function::maximum:       return visit(Named<maximum<T>>());
    case Function::equal:         return visit(Named<equal<T>>());
    case Function::less:          return visit(Named<less<T>>());
    case Function::less_or_equal: return visit(Named<less_or_equal<T>>());
    default:                      return {};
  }
}

template <class T, class Visitor>
HOST_DEVICE typename Visitor::Result
visit_integer_function(Function function, const Visitor& visit) {
  switch (function) {
    case Function::bitwise_not:   return visit(Named<bitwise_not<T>>());
    case Function::bitwise_and:   return visit(Named<bitwise_and<T>>());
    case Function::bitwise_or:    return visit(Named<bitwise_or<T>>());
    case Function::bitwise_xor:   return visit(Named<bitwise_xor<T>>());
    case Function::shift_left:    return visit(Named<shift_left<T>>());
    case Function::shift_right:   return visit(Named<shift_right<T>>());
    default:                      return visit_number_function<T>(function, visit);
  }
}

template <class T, class Visitor>
HOST_DEVICE typename Visitor::Result
visit_float_function(Function function, const Visitor& visit) {
  switch (function) {
    case Function::reciprocal:            return visit(Named<reciprocal<T>>());
    case Function::square_root:           return visit(Named<square_root<T>>());
    case Function::exponential:           return visit(Named<exponential<T>>());
    case Function::exponential_minus_one: return visit(Named<exponential_minus_one<T>>());
    case Function::logarithm:             return visit(Named<logarithm<T>>());
    case Function::logarithm_of_one_plus: return visit(Named<logarithm_of_one_plus<T>>());
    case Function::sine:                  return visit(Named<sine<T>>());
    case Function::cosine:                return visit(Named<cosine<T>>());
    case Function::tangent:               return visit(Named<tangent<T>>());
    case Function::inverse_sine:          return visit(Named<inverse_sine<T>>());
    case Function::inverse_cosine:        return visit(Named<inverse_cosine<T>>());
    case Function::inverse_tangent:       return visit(Named<inverse_tangent<T>>());
    case Function::sinh:                  return visit(Named<sinh<T>>());
    case Function::cosh:                  return visit(Named<cosh<T>>());
    case Function::tanh:                  return visit(Named<tanh<T>>());
    case Function::inverse_sinh:          return visit(Named<inverse_sinh<T>>());
    case Function::inverse_cosh:          return visit(Named<inverse_cosh<T>>());
    case Function::inverse_tanh:          return visit(Named<inverse_tanh<T>>());
    case Function::erf:                   return visit(Named<erf<T>>());
    case Function::sigmoid:               return visit(Named<sigmoid<T>>());
    case Function::gelu:                  return visit(Named<gelu<T>>());
    case Function::gelu_tanh:             return visit(Named<gelu_tanh<T>>());
    case Function::floor:                 return visit(Named<floor<T>>());
    case Function::ceil:                  return visit(Named<ceil<T>>());
    case Function::round:                 return visit(Named<round<T>>());
    case Function::is_nan:                return visit(Named<is_nan<T>>());
    default:                              return visit_number_function<T>(function, visit);
  }
}

// clang-format on

/// For all of one or two operands but `cast`.
template <class T, class Visitor>
HOST_DEVICE typename Visitor::Result visit_function(Function function, const Visitor& visit) {
  if constexpr (std::same_as<T, bool>) {
    return visit_boolean_function(function, visit);
  } else if constexpr (std::floating_point<T>) {
    return visit_float_function<T>(function, visit);
  } else if constexpr (std::integral<T>) {
    return visit_integer_function<T>(function, visit);
  } else {
    return {};
  }
}

}  // namespace headrace::scalar
