#include "rewrite/matching/formula.h"

#include <cmath>

#include "ops/pointwise/pointwise.h"
#include "rewrite/matching/match.h"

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

Formula Formula::up_to(std::size_t source) const {
  Formula first = *this;
  first.terms_.resize(source + 1);
  return first;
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

std::vector<std::size_t> Formula::order_terms(const Value* first) const {
  std::vector<bool> reads_first(terms_.size());
  for (std::size_t index = 0; first != nullptr && index < terms_.size(); ++index) {
    reads_first[index] = terms_[index].input == first ||
                         std::ranges::any_of(terms_[index].operands(), [&](std::size_t operand) {
                           return reads_first[operand];
                         });
  }

  std::vector<std::size_t> order;
  std::vector<bool> is_listed(terms_.size());

  const auto list = [&](this const auto& self, std::size_t index) -> void {
    if (is_listed[index]) {
      return;
    }
    for (const bool is_early : {true, false}) {
      for (const std::size_t operand : terms_[index].operands()) {
        if (reads_first[operand] == is_early) {
          self(operand);
        }
      }
    }
    is_listed[index] = true;
    order.push_back(index);
  };

  list(terms_.size() - 1);
  return order;
}

std::optional<Formula::Compiled> Formula::compile(Value* first) const {
  const std::vector<std::size_t> order = order_terms(first);
  std::vector<std::uint8_t> registers(terms_.size());

  Compiled compiled;
  std::vector<Value*>& inputs = compiled.inputs;
  if (first != nullptr) {
    inputs.push_back(first);
  }

  for (const std::size_t index : order) {
    if (terms_[index].input != nullptr) {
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

  for (const std::size_t index : order) {
    const Term& term = terms_[index];
    if (term.input != nullptr) {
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
