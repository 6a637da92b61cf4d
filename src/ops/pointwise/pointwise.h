#pragma once

#include "graph/expansion.h"
#include "lowering/emit/registries.h"
#include "primitives/pointwise.h"

namespace headrace {

/// Runs a pointwise program on inputs that broadcast together. Every elementwise operator expands
/// into these, one function each, and rewrites join them into longer programs.
class Pointwise final : public Operation {
 public:
  static constexpr std::string_view type_name = "Pointwise";

  explicit Pointwise(const PointwiseProgram& program) : program_(program) {}

  /// One function of operands of these types, which it checks.
  static Pointwise of(Function function, const std::vector<Value*>& operands);

  /// Only for a cast that devices make in one step.
  static Pointwise cast_to(DataType dtype);

  const PointwiseProgram& program() const { return program_; }

  /// The function, if the program is just that one applied to the inputs in order.
  std::optional<Function> single_function() const;

  auto identity() const { return std::tie(program_); }

  void infer(Inference& rule) const override;
  std::optional<Contents> infer_contents(const Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

 private:
  PointwiseProgram program_;
};

/// For expansions.
Value* apply(Expansion& node, Function function, const std::vector<Value*>& operands);
Value* cast(Expansion& node, Value* value, DataType dtype);

/// The expander of an operator that is one function of its inputs.
Expander expand_to(Function function);

/// An operation whose kernel can run a pointwise program on its result before storing it. The
/// program's other inputs follow the operation's own.
class TakesEpilogue {
 public:
  /// Whether the program's result may have that type.
  virtual bool can_give(DataType dtype) const { return dtype == DataType::float32; }

  /// Null if this node cannot take it.
  virtual const Operator* with_epilogue(Graph& graph, const Node& node,
                                        const PointwiseProgram& epilogue) const = 0;

 protected:
  ~TakesEpilogue() = default;
};

/// The part of a rule that concerns an epilogue, whose operands begin at input `first`. It comes
/// after the operation's own links.
void infer_epilogue(Inference& rule, std::size_t first);

}  // namespace headrace
