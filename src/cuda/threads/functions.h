#pragma once

#include "cuda/threads/bits.h"
#include "cuda/threads/team.h"
#include "primitives/scalar_functions.h"

// One instruction of a pointwise program, on one element.

namespace headrace::cuda {

/// An `Instruction`, with its `overload` too.
struct TypedInstruction : Instruction {
  DataType operand_type = DataType::undefined;
};

template <class T>
struct Application {
  using Result = Bits;

  T x;
  T y;

  template <auto function>
  HOST_DEVICE Bits operator()(scalar::Named<function> /*name*/) const {
    if constexpr (std::is_invocable_v<decltype(function), T>) {
      return to_bits(function(x));
    } else {
      return to_bits(function(x, y));
    }
  }
};

template <class T>
HOST_DEVICE bool divides_by_zero(Function function, T x, T y) {
  if constexpr (std::integral<T>) {
    const bool divides = function == Function::divide || function == Function::remainder ||
                         function == Function::modulo;
    return (divides && y == 0) || (function == Function::power && x == 0 && scalar::has_sign(y));
  } else {
    return false;
  }
}

template <class T>
HOST_DEVICE Bits apply_to(Function function, Bits first, Bits second, FaultReporter faults) {
  const Application<T> application{from_bits<T>(first), from_bits<T>(second)};

  if (divides_by_zero(function, application.x, application.y)) {
    faults.report(Fault::Kind::division_by_zero, 0);
    return 0;
  }
  return scalar::visit_function<T>(function, application);
}

/// By way of the widest type of its kind, which loses nothing and needs a third of the code.
HOST_DEVICE inline Bits cast_bits(DataType from, DataType to, Bits bits) {
  Bits result = bits;

  const auto widen = [&](auto format) {
    result = to_bits(static_cast<float>(decltype(format)::decode(static_cast<int>(bits))));
  };
  const auto narrow = [&](auto format) {
    using Format = decltype(format);
    if constexpr (std::is_same_v<decltype(&Format::encode), std::uint8_t (*)(double)>) {
      result = Format::encode(from_bits<double>(bits));
    } else {
      result = Format::encode(from_bits<std::int8_t>(bits));
    }
  };
  if (from == to || scalar::visit_narrow_format(from, widen) ||
      scalar::visit_narrow_format(to, narrow)) {
    return result;
  }

  if (from == DataType::int64) {
    return write_as(to, from_bits<std::int64_t>(bits));
  }
  if (from == DataType::uint64) {
    return write_as(to, bits);
  }

  const bool is_floating = from == DataType::float16 || from == DataType::bfloat16 ||
                           from == DataType::float32 || from == DataType::float64;
  return is_floating ? write_as(to, read_as<double>(from, bits))
                     : write_as(to, read_as<std::int64_t>(from, bits));
}

/// Out of line, or each kernel with an epilogue would hold a copy of all of this.
[[gnu::noinline]] HOST_DEVICE inline Bits apply_rare(TypedInstruction instruction, Bits first,
                                                     Bits second, Bits third,
                                                     FaultReporter faults) {
  const auto scale = from_bits<float>(second);
  const auto zero_point = from_bits<float>(third);

  if (instruction.function == Function::quantize) {
    return write_as(instruction.dtype, scalar::round(from_bits<float>(first) / scale) + zero_point);
  }
  if (instruction.function == Function::dequantize) {
    return to_bits((read_as<float>(instruction.operand_type, first) - zero_point) * scale);
  }
  if (instruction.function == Function::cast) {
    return cast_bits(instruction.operand_type, instruction.dtype, first);
  }
  return scalar::visit_type(instruction.operand_type, [&](auto zero) {
    return apply_to<decltype(zero)>(instruction.function, first, second, faults);
  });
}

HOST_DEVICE inline Bits apply_instruction(const TypedInstruction& instruction,
                                          const Bits* registers, FaultReporter faults) {
  const Bits first = registers[instruction.operands[0]];
  const Bits second = registers[instruction.operands[1]];

  if (instruction.function == Function::select) {
    return first != 0 ? second : registers[instruction.operands[2]];
  }
  if (instruction.operand_type == DataType::float32 && instruction.function != Function::cast) {
    return apply_to<float>(instruction.function, first, second, faults);
  }
  return apply_rare(instruction, first, second, registers[instruction.operands[2]], faults);
}

}  // namespace headrace::cuda
