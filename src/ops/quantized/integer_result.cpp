#include "ops/quantized/integer_result.h"

#include <algorithm>
#include <numeric>

namespace headrace {

std::optional<IntegerResult> IntegerResult::followed_by(const PointwiseProgram& program) const {
  if (dtype_ != DataType::int32 || epilogue_.instruction_count > 0) {
    return std::nullopt;
  }

  IntegerResult result;
  result.dtype_ = program.instructions().back().dtype;
  result.epilogue_.input_count = program.input_count;

  std::vector<std::uint8_t> registers(program.input_count);
  std::ranges::iota(registers, 0);

  for (Instruction instruction : program.instructions()) {
    const std::span sources = instruction.sources();

    if (!std::ranges::contains(sources, 0)) {
      for (std::uint8_t& source : instruction.operands) {
        source = registers[source];
      }
      registers.push_back(result.epilogue_.append(instruction));
    } else if (instruction.function == Function::cast && instruction.dtype == DataType::float32) {
      registers.push_back(0);
    } else {
      return std::nullopt;
    }
  }
  return result;
}

}  // namespace headrace
