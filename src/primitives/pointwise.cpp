#include "primitives/pointwise.h"

#include "base/data_types.h"
#include "base/errors.h"
#include "primitives/scalar/math.h"

namespace headrace {
namespace {

enum class Domain { any, floats, integers, quantized, numbers, numbers_and_booleans, booleans };

struct FunctionFacts {
  Function function;
  std::string_view name;
  std::size_t arity;
  Domain domain;
  bool is_predicate = false;
};

constexpr std::array<FunctionFacts, function_count> function_facts = {{
    {Function::cast, "cast", 1, Domain::any},
    {Function::negate, "negate", 1, Domain::numbers},
    {Function::absolute, "absolute", 1, Domain::numbers},
    {Function::sign, "sign", 1, Domain::numbers},
    {Function::reciprocal, "reciprocal", 1, Domain::floats},
    {Function::square_root, "square_root", 1, Domain::floats},
    {Function::exponential, "exponential", 1, Domain::floats},
    {Function::exponential_minus_one, "exponential_minus_one", 1, Domain::floats},
    {Function::logarithm, "logarithm", 1, Domain::floats},
    {Function::logarithm_of_one_plus, "logarithm_of_one_plus", 1, Domain::floats},
    {Function::sine, "sine", 1, Domain::floats},
    {Function::cosine, "cosine", 1, Domain::floats},
    {Function::tangent, "tangent", 1, Domain::floats},
    {Function::inverse_sine, "inverse_sine", 1, Domain::floats},
    {Function::inverse_cosine, "inverse_cosine", 1, Domain::floats},
    {Function::inverse_tangent, "inverse_tangent", 1, Domain::floats},
    {Function::sinh, "sinh", 1, Domain::floats},
    {Function::cosh, "cosh", 1, Domain::floats},
    {Function::tanh, "tanh", 1, Domain::floats},
    {Function::inverse_sinh, "inverse_sinh", 1, Domain::floats},
    {Function::inverse_cosh, "inverse_cosh", 1, Domain::floats},
    {Function::inverse_tanh, "inverse_tanh", 1, Domain::floats},
    {Function::erf, "erf", 1, Domain::floats},
    {Function::sigmoid, "sigmoid", 1, Domain::floats},
    {Function::relu, "relu", 1, Domain::numbers},
    {Function::gelu, "gelu", 1, Domain::floats},
    {Function::gelu_tanh, "gelu_tanh", 1, Domain::floats},
    {Function::floor, "floor", 1, Domain::floats},
    {Function::ceil, "ceil", 1, Domain::floats},
    {Function::round, "round", 1, Domain::floats},
    {Function::is_nan, "is_nan", 1, Domain::floats, true},
    {Function::logical_not, "not", 1, Domain::booleans},
    {Function::bitwise_not, "bitwise_not", 1, Domain::integers},
    {Function::add, "add", 2, Domain::numbers},
    {Function::subtract, "subtract", 2, Domain::numbers},
    {Function::multiply, "multiply", 2, Domain::numbers},
    {Function::divide, "divide", 2, Domain::numbers},
    {Function::remainder, "remainder", 2, Domain::numbers},
    {Function::modulo, "modulo", 2, Domain::numbers},
    {Function::power, "power", 2, Domain::numbers},
    {Function::minimum, "minimum", 2, Domain::numbers},
    {Function::maximum, "maximum", 2, Domain::numbers},
    {Function::equal, "equal", 2, Domain::numbers_and_booleans, true},
    {Function::less, "less", 2, Domain::numbers, true},
    {Function::less_or_equal, "less_or_equal", 2, Domain::numbers, true},
    {Function::logical_and, "and", 2, Domain::booleans},
    {Function::logical_or, "or", 2, Domain::booleans},
    {Function::logical_xor, "xor", 2, Domain::booleans},
    {Function::bitwise_and, "bitwise_and", 2, Domain::integers},
    {Function::bitwise_or, "bitwise_or", 2, Domain::integers},
    {Function::bitwise_xor, "bitwise_xor", 2, Domain::integers},
    {Function::shift_left, "shift_left", 2, Domain::integers},
    {Function::shift_right, "shift_right", 2, Domain::integers},
    {Function::quantize, "quantize", 3, Domain::quantized},
    {Function::dequantize, "dequantize", 3, Domain::quantized},
    {Function::select, "select", 3, Domain::any},
}};

constexpr bool is_in_enum_order() {
  for (std::size_t index = 0; index < function_count; ++index) {
    if (static_cast<std::size_t>(function_facts[index].function) != index) {
      return false;
    }
  }
  return true;
}

static_assert(is_in_enum_order());

const FunctionFacts& facts_of(Function function) {
  return function_facts[static_cast<std::size_t>(function)];
}

}  // namespace

void scalar::refuse_division(const std::string& dividend) {
  fail<InputError>("the integer {} is divided by zero", dividend);
}

std::string_view name_of(Function function) {
  return facts_of(function).name;
}

std::size_t arity_of(Function function) {
  return facts_of(function).arity;
}

bool is_defined_for(Function function, DataType dtype) {
  const bool is_float = dtype == DataType::float32 || dtype == DataType::float64;

  switch (facts_of(function).domain) {
    case Domain::any:
      return true;
    case Domain::floats:
      return is_float;
    case Domain::integers:
      return is_integer(dtype);
    case Domain::quantized:
      return dtype == DataType::int32 || (is_integer(dtype) && size_of(dtype) <= 2);
    case Domain::numbers:
      return is_float || is_integer(dtype);
    case Domain::numbers_and_booleans:
      return is_float || is_integer(dtype) || dtype == DataType::boolean;
    case Domain::booleans:
      return dtype == DataType::boolean;
  }
  return false;
}

DataType result_type(Function function, DataType dtype) {
  const DataType number = function == Function::dequantize ? DataType::float32 : dtype;
  return facts_of(function).is_predicate ? DataType::boolean : number;
}

DataType Instruction::overload(std::span<const DataType> types) const {
  const std::size_t deciding = function == Function::dequantize ? 0 : arity_of(function) - 1;
  return function == Function::quantize ? dtype : types[operands[deciding]];
}

}  // namespace headrace
