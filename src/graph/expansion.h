#pragma once

#include <functional>

#include "graph/definition.h"
#include "graph/graph.h"
#include "graph/versioned_registry.h"

namespace headrace {

class Expansion;

/// The newest version of ONNX's default domain whose meaning Headrace knows.
inline constexpr int newest_opset = 26;

/// Turns one node of a file into nodes of the graph: one of its own kind, or several primitives.
using Expander = std::function<void(Expansion&)>;

using OperatorRegistry = VersionedRegistry<Expander>;

/// What an expander reads and writes. An input's type is always known here, but its rank may not
/// be.
///
/// Operators compute on float16 and bfloat16 in float32, without knowing it: such an input is seen
/// as float32, and if the first float input was one, float32 outputs are rounded to its type. The
/// next operator gets the result from before the rounding, so a chain rounds only at its end.
class Expansion {
 public:
  /// Expands one node at the end of `graph`, and returns a value for each of its outputs.
  static std::vector<Value*> expand(Graph& graph, const OperatorRegistry& registry,
                                    const Definition& definition, std::vector<Value*> inputs,
                                    const Origin* origin);

  const Definition& definition() const { return definition_; }

  std::size_t input_count() const { return inputs_.size(); }

  std::vector<Value*> inputs();

  /// Throws `ModelError` if the node lacks that input.
  Value* input(std::size_t index);

  /// Null if the node lacks that input.
  Value* optional_input(std::size_t index);

  /// The input in its own type, for an operator that only moves elements or needs their bits.
  Value* exact_input(std::size_t index) const;

  const std::vector<Value*>& exact_inputs() const { return inputs_; }

  /// For a list of integers that older opsets give as an attribute. Null if it is neither.
  Value* input_or_attribute(std::size_t index, std::string_view name);

  Value* constant(const Tensor& tensor) { return graph_.add_constant(tensor); }

  /// A scalar of the same type as `like`.
  Value* scalar(const Value* like, double number);

  /// An int64 vector.
  Value* integers(const std::vector<std::int64_t>& numbers);

  /// Applies an operator of the default domain, with the meaning it has in the newest opset.
  Value* apply(std::string_view type, std::vector<Value*> inputs,
               const Attributes& attributes = {});

  /// Applies an operation of the internal domain.
  template <std::derived_from<Operation> T>
  Value* apply(const T& operation, std::vector<Value*> inputs) {
    return graph_.insert(nullptr, graph_.intern(operation), std::move(inputs), {origin_}).output();
  }

  /// Gives all outputs by one node, whose operation is a `T` made from the definition.
  template <std::derived_from<Operation> T>
  void keep_as(std::vector<Value*> inputs) {
    const Operator* op = graph_.intern(definition_.identity(), [&] {
      return Operator{std::string(definition_.domain), std::string(definition_.type),
                      definition_.opset, std::make_shared<const T>(definition_)};
    });
    outputs_ = graph_.insert(nullptr, op, std::move(inputs), {origin_}, outputs_.size()).outputs;
  }

  bool has_output(std::size_t index) const { return index < outputs_.size(); }

  void set_output(Value* value, std::size_t index = 0) { outputs_[index] = value; }

  /// For an output whose type is not that of the first float input.
  void set_output_as(DataType dtype, Value* value, std::size_t index = 0);

 private:
  Expansion(Graph& graph, const OperatorRegistry& registry, const Definition& definition,
            std::vector<Value*> inputs, const Origin* origin);

  Value* cast(Value* value, DataType dtype);
  void round_outputs();

  Graph& graph_;
  const OperatorRegistry& registry_;
  const Definition& definition_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
  const Origin* origin_;

  /// Per output, the type that it is to have, if that is known.
  std::vector<DataType> output_types_;

  /// The first float input that was read other than exactly, or the number of inputs.
  std::size_t first_float_input_;
};

}  // namespace headrace
