#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <span>
#include <string_view>

#include "primitives/primitive.h"

namespace headrace {

/// A function of one to three elements. Floats follow IEEE 754, and integers wrap.
enum class Function : std::uint8_t {
  /// Any type to any other. A float becomes an integer by truncation, saturating, with NaN as 0.
  ///
  /// A narrow type is cast only to float32, and only from float64 (a float) or int8 (an integer).
  /// A float that is too large becomes infinity, or else NaN, or else the largest number, whichever
  /// the type has. float8_e8m0fnu drops the sign, rounds down, and is NaN outside its range.
  cast,

  negate,
  absolute,

  /// -1, 0 or 1. Keeps NaN.
  sign,

  reciprocal,
  square_root,
  exponential,
  exponential_minus_one,
  logarithm,
  logarithm_of_one_plus,
  sine,
  cosine,
  tangent,
  inverse_sine,
  inverse_cosine,
  inverse_tangent,
  sinh,
  cosh,
  tanh,
  inverse_sinh,
  inverse_cosh,
  inverse_tanh,
  erf,
  sigmoid,

  /// Keeps NaN.
  relu,

  /// `x * (1 + erf(x / sqrt(2))) / 2`.
  gelu,

  /// `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2`.
  gelu_tanh,

  floor,
  ceil,

  /// To the nearest whole number, with ties to even.
  round,

  is_nan,
  logical_not,
  bitwise_not,

  add,
  subtract,
  multiply,

  /// Integers truncate; dividing one by zero is an `InputError`.
  divide,

  /// What a truncating division leaves, so it has the dividend's sign. It fails as `divide` does.
  remainder,

  /// What a division that rounds down leaves, so it has the divisor's sign. It fails likewise.
  modulo,

  /// As `std::pow`. Integers are exact, and a negative exponent truncates the true result.
  power,

  /// NaN if either operand is.
  minimum,
  maximum,

  equal,
  less,
  less_or_equal,
  logical_and,
  logical_or,
  logical_xor,
  bitwise_and,
  bitwise_or,
  bitwise_xor,

  /// A shift to the right repeats the sign. A negative count is as one of the type's width or more,
  /// which shifts every bit out.
  shift_left,
  shift_right,

  /// `round(x / scale) + zero_point`, of float32 operands in that order, cast to the instruction's
  /// integer type. Here and in `dequantize`, the zero point is a number of that type.
  quantize,

  /// `(x - zero_point) * scale` in float32. The operands are integers, a scale and a zero point.
  dequantize,

  /// `condition ? second : third`.
  select,
};

inline constexpr std::size_t function_count = static_cast<std::size_t>(Function::select) + 1;

std::string_view name_of(Function function);
std::size_t arity_of(Function function);

/// Whether devices implement `function` on operands of `dtype`. A function's operands all have one
/// type, except for `select`'s condition, which is boolean. For `quantize` and `dequantize`,
/// `dtype` is that of the integers.
bool is_defined_for(Function function, DataType dtype);

/// The result's type for operands of `dtype`, for every function but `cast`.
DataType result_type(Function function, DataType dtype);

struct Instruction {
  Function function = Function::cast;

  /// The result's type.
  DataType dtype = DataType::undefined;

  /// Only the first `arity_of(function)` count.
  std::array<std::uint8_t, 3> operands{};

  /// The registers that it reads.
  std::span<const std::uint8_t> sources() const { return {operands.data(), arity_of(function)}; }

  /// The type for which `is_defined_for` is asked, given those of the registers.
  DataType overload(std::span<const DataType> types) const;

  auto operator<=>(const Instruction&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// A chain of pointwise functions, as data. The first `input_count` registers hold the inputs, each
/// instruction defines the next register, and the last register is the result.
///
/// As the *epilogue* of another primitive, register 0 is that primitive's own float32 result, the
/// other inputs are its trailing operands, which have any type and strides and broadcast to the
/// result's shape, and the program's result is float32 unless the primitive says otherwise. The
/// default program changes nothing.
struct PointwiseProgram {
  /// The registers of one tile should fit the first-level cache together. Requantizing a product
  /// and adding a quantized residual takes all these inputs.
  static constexpr std::size_t max_inputs = 10;
  static constexpr std::size_t max_instructions = 24;

  std::uint8_t input_count = 1;
  std::uint8_t instruction_count = 0;
  std::array<Instruction, max_instructions> storage{};

  std::span<const Instruction> instructions() const { return {storage.data(), instruction_count}; }

  std::uint8_t result() const { return input_count + instruction_count - 1; }

  /// As an epilogue, its operands among all the inputs of a primitive or a node.
  auto operands_in(const auto& inputs) const { return std::span(inputs).last(input_count - 1); }

  /// The inputs before those.
  auto without_operands(const auto& inputs) const {
    return std::span(inputs).first(inputs.size() - operands_in(inputs).size());
  }

  /// Returns the register that the instruction defines.
  std::uint8_t append(const Instruction& instruction) {
    storage.at(instruction_count++) = instruction;
    return result();
  }

  auto operator<=>(const PointwiseProgram&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// Inputs: those of the program, which has an instruction at least. They have any strides and
/// broadcast to the output's shape. The output is dense, with its axes in any order.
inline constexpr Primitive<PointwiseProgram> pointwise_primitive{"pointwise"};

}  // namespace headrace
