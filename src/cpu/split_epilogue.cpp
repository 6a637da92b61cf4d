#include "cpu/split_epilogue.h"

#include <algorithm>
#include <optional>

namespace headrace::cpu {
namespace {

bool reads(const Instruction& instruction, std::uint8_t source) {
  const std::span sources(instruction.operands.data(), arity_of(instruction.function));
  return std::ranges::find(sources, source) != sources.end();
}

/// The operand that an epilogue adds first, if nothing else needs the value from before that.
std::optional<std::size_t> first_added_operand(const PointwiseProgram& epilogue) {
  const std::span instructions = epilogue.instructions();
  const auto reads_product = [](const Instruction& instruction) { return reads(instruction, 0); };

  if (instructions.empty() || instructions[0].function != Function::add ||
      !reads_product(instructions[0]) ||
      std::ranges::any_of(instructions.subspan(1), reads_product)) {
    return std::nullopt;
  }

  const std::size_t other = std::max(instructions[0].operands[0], instructions[0].operands[1]);
  return other == 0 ? std::nullopt : std::optional(other - 1);
}

/// The first instruction's result becomes register 0.
PointwiseProgram without_first_instruction(const PointwiseProgram& epilogue) {
  PointwiseProgram rest{.input_count = epilogue.input_count};

  for (Instruction instruction : epilogue.instructions().subspan(1)) {
    for (std::uint8_t& source : instruction.operands) {
      if (source >= epilogue.input_count) {
        source = source == epilogue.input_count ? 0 : source - 1;
      }
    }
    rest.append(instruction);
  }
  return rest;
}

/// Nothing unless the operand is one dense row of the result, or a dense whole.
std::optional<std::int64_t> row_stride_of(const Layout& operand, const Layout& result) {
  const std::int64_t columns = result.shape.back();
  if (operand.rank() == 0 || operand.shape.back() != columns || !operand.is_dense()) {
    return std::nullopt;
  }
  if (operand.element_count() == columns) {
    return 0;
  }
  return operand.element_count() == result.element_count() ? std::optional(columns) : std::nullopt;
}

}  // namespace

SplitEpilogue::SplitEpilogue(const PointwiseProgram& epilogue,
                             std::span<const Layout* const> operands, const Layout& result)
    : rest(epilogue) {
  while (addend_count < max_addends) {
    const std::optional operand = first_added_operand(rest);
    const std::optional row_stride =
        operand ? row_stride_of(*operands[*operand], result) : std::nullopt;
    if (!row_stride) {
      return;
    }

    addends[addend_count++] = {*operand, *row_stride};
    rest = without_first_instruction(rest);
  }
}

}  // namespace headrace::cpu
