#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"
#include "primitives/pointwise.h"

namespace headrace {

/// A pointwise program over values of a graph, in a form that is easy to edit.
class Formula {
 public:
  struct Compiled {
    PointwiseProgram program;
    std::vector<Value*> inputs;
  };

  /// Just `value`.
  explicit Formula(Value* value) : terms_{{.input = value}} {}

  /// What a `Pointwise` node computes.
  explicit Formula(const Node& node);

  /// Computes `input` in place, as the `Pointwise` node that produces it does.
  void absorb_producer(const Value* input);

  /// The formula that ends with that register of the node's program.
  Formula up_to(std::size_t source) const;

  /// Takes that register from a value that holds it.
  void read_instead(std::size_t source, Value* value) { terms_[source] = {.input = value}; }

  /// If the formula reads `input` only to multiply or divide it by a finite constant other than
  /// zero, it stops doing so and returns the factor. Else it returns 1.
  double extract_factor(const Value* input);

  /// Nothing if it is too large for one program. `first`, unless null, becomes input 0.
  std::optional<Compiled> compile(Value* first = nullptr) const;

 private:
  /// An input, or a function of earlier terms. The last term is the result.
  struct Term {
    Value* input = nullptr;
    Function function = Function::cast;
    DataType dtype = DataType::undefined;
    std::array<std::size_t, 3> storage{};

    std::span<std::size_t> operands() { return {storage.data(), arity()}; }

    std::span<const std::size_t> operands() const { return {storage.data(), arity()}; }

    std::size_t arity() const { return input == nullptr ? arity_of(function) : 0; }
  };

  /// Those that the result needs, each after its operands. What follows from `first` comes as early
  /// as it can, since a kernel takes only the start of an epilogue in registers.
  std::vector<std::size_t> order_terms(const Value* first) const;

  std::vector<Term> terms_;
};

}  // namespace headrace
