#include "cpu/pointwise/joined_functions.h"

#include <algorithm>

#include "cpu/pointwise/microkernels/pointwise.h"

namespace headrace::cpu {
namespace {

std::ptrdiff_t count_reads(const PointwiseProgram& program, std::size_t source) {
  std::ptrdiff_t count = 0;
  for (const Instruction& instruction : program.instructions()) {
    count += std::ranges::count(
        std::span(instruction.operands).first(arity_of(instruction.function)), source);
  }
  return count;
}

/// Whether the instructions from `first` on are these functions, each of which hands a float32 to
/// the first operand of the next, and to nothing else.
bool is_chain(const PointwiseProgram& program, std::size_t first,
              std::initializer_list<Function> functions) {
  const std::span rest = program.instructions().subspan(first);
  if (rest.size() < functions.size() ||
      !std::ranges::equal(rest.first(functions.size()), functions, {}, &Instruction::function)) {
    return false;
  }

  for (std::size_t index = 0; index + 1 < functions.size(); ++index) {
    const std::size_t result = program.input_count + first + index;
    if (rest[index].dtype != DataType::float32 || rest[index + 1].operands[0] != result ||
        count_reads(program, result) != 1) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::optional<JoinedFunctions> join_functions(const PointwiseProgram& program, std::size_t first,
                                              std::span<const DataType> types) {
  const std::span chain = program.instructions().subspan(first);
  JoinedFunctions joined{};

  if (is_chain(program, first,
               {Function::divide, Function::round, Function::add, Function::cast})) {
    joined = {simd::quantize_routine(chain[3].dtype),
              {chain[0].operands[0], chain[0].operands[1], chain[2].operands[1]},
              4};
  } else if (is_chain(program, first, {Function::cast, Function::subtract, Function::multiply})) {
    joined = {simd::dequantize_routine(types[chain[0].operands[0]]),
              {chain[0].operands[0], chain[1].operands[1], chain[2].operands[1]},
              3};
  }
  return joined.routine == nullptr ? std::nullopt : std::optional(joined);
}

}  // namespace headrace::cpu
