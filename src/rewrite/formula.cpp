#include "rewrite/formula.h"

#include <cmath>

#include "ops/pointwise/pointwise.h"
#include "rewrite/match.h"

namespace headrace {

Formula::Formula(const Node& node) {
  // With room for the reader that absorbs it.
  terms_.reserve(PointwiseProgram::max_inputs + PointwiseProgram::max_instructions);

  for (Value* input : node.inputs) {
    terms_.push_back({.input = input});
  }
  for (const auto& [function, dtype, operands] : node.as<Pointwise>()->program().instructions()) {
    terms_.push_back({nullptr, function, dtype, {operands[0], operands[1], operands[2]}});
  }
}

void Formula::absorb_producer(const Value* input) {
  std::vector<Term> joined = Formula(*input->producer).terms_;
  const std::size_t offset = joined.size();

  for (Term term : terms_) {
    for (std::size_t& operand : term.operands()) {
      operand = terms_[operand].input == input ? offset - 1 : operand + offset;
    }
    joined.push_back(term);
  }
  terms_ = std::move(joined);
}

double Formula::extract_factor(const Value* input) {
  Term* reader = nullptr;
  std::size_t side = 0;

  for (Term& term : terms_) {
    for (std::size_t index = 0; index < term.arity(); ++index) {
      if (terms_[term.operands()[index]].input != input) {
        continue;
      }
      if (reader != nullptr) {
        return 1;
      }
      reader = &term;
      side = index;
    }
  }

  const bool divides = reader != nullptr && reader->function == Function::divide && side == 0;
  if (!divides && (reader == nullptr || reader->function != Function::multiply)) {
    return 1;
  }

  // A constant of a higher rank would add axes, which must not be lost with it.
  const Value* other = terms_[reader->operands()[1 - side]].input;
  const std::optional<double> number = other == nullptr ? std::nullopt : number_of(other);
  if (!number || other->facts.shape->size() > input->facts.shape.value_or(Dims()).size()) {
    return 1;
  }

  const double factor = divides ? 1 / *number : *number;
  if (!std::isnormal(static_cast<float>(factor))) {
    return 1;
  }

  *reader = {.input = terms_[reader->operands()[side]].input};
  return factor;
}

std::vector<bool> Formula::find_needed_terms() const {
  std::vector<bool> is_needed(terms_.size());
  is_needed.back() = true;

  for (std::size_t index = terms_.size(); index-- > 0;) {
    for (const std::size_t operand : terms_[index].operands()) {
      is_needed[operand] = is_needed[operand] || is_needed[index];
    }
  }
  return is_needed;
}

std::optional<Formula::Compiled> Formula::compile(Value* first) const {
  const std::vector<bool> is_needed = find_needed_terms();
  std::vector<std::uint8_t> registers(terms_.size());

  Compiled compiled;
  std::vector<Value*>& inputs = compiled.inputs;
  if (first != nullptr) {
    inputs.push_back(first);
  }

  for (std::size_t index = 0; index < terms_.size(); ++index) {
    if (is_needed[index] && terms_[index].input != nullptr) {
      const auto found = std::ranges::find(inputs, terms_[index].input);
      registers[index] = static_cast<std::uint8_t>(found - inputs.begin());
      if (found == inputs.end()) {
        inputs.push_back(terms_[index].input);
      }
    }
  }
  if (inputs.size() > PointwiseProgram::max_inputs) {
    return std::nullopt;
  }
  compiled.program.input_count = static_cast<std::uint8_t>(inputs.size());

  for (std::size_t index = 0; index < terms_.size(); ++index) {
    const Term& term = terms_[index];
    if (!is_needed[index] || term.input != nullptr) {
      continue;
    }
    if (compiled.program.instruction_count == PointwiseProgram::max_instructions) {
      return std::nullopt;
    }

    Instruction instruction{term.function, term.dtype};
    std::ranges::transform(term.operands(), instruction.operands.begin(),
                           [&](std::size_t operand) { return registers[operand]; });
    registers[index] = compiled.program.append(instruction);
  }
  return compiled;
}

}  // namespace headrace
