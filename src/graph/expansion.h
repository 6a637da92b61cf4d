#pragma once

#include <functional>
#include <stdexcept>

#include "graph/definition.h"
#include "graph/graph.h"
#include "graph/versioned_registry.h"

namespace headrace {

class Expansion;

/// The newest version of ONNX's default domain whose meaning Headrace knows.
inline constexpr int newest_opset = 29;

/// Turns one node of a file into nodes of the graph: one of its own kind, or several primitives.
using Expander = std::function<void(Expansion&)>;

using OperatorRegistry = VersionedRegistry<Expander>;

/// A graph inside a node.
struct Subgraph {
  /// Its inputs are its own, then one for each captured value.
  std::shared_ptr<Graph> graph;

  /// The values of the outer graph that it uses, other than constants.
  std::vector<Value*> captured;
};

/// One graph of the file while it is imported, with the names that are visible in it.
class FileScope {
 public:
  /// Any value that is visible here. The name must be a view of the source.
  virtual Value* find(std::string_view name) = 0;

  /// What the file says of such a value. It has no type if the file says nothing.
  virtual ValueInfo find_annotation(std::string_view name) = 0;

  virtual Subgraph build_subgraph(const GraphSource& source, const std::vector<Facts>& inputs) = 0;

  /// Adds the nodes of a subgraph to this graph, and returns its outputs.
  virtual std::vector<Value*> inline_subgraph(const GraphSource& source,
                                              const std::vector<Value*>& inputs) = 0;

 protected:
  ~FileScope() = default;
};

/// The place where a node is expanded.
class Scope {
 public:
  virtual Graph& graph() = 0;
  virtual const OperatorRegistry& registry() const = 0;

  /// Adds a node at the end. Returns its outputs, or simpler values that equal them.
  virtual std::vector<Value*> add_node(const Operator* op, std::vector<Value*> inputs,
                                       const Origin* origin, std::size_t output_count) = 0;

  /// Only while a file's node is expanded, and so not in a rewrite.
  virtual FileScope& file() { throw std::logic_error("a rewrite sees no file"); }

 protected:
  ~Scope() = default;
};

/// What an expander reads and writes. An input's type is always known here, but its rank may not
/// be.
///
/// Operators compute on float16 and bfloat16 in float32, without knowing it: such an input is seen
/// as float32, and if the first float input was one, float32 outputs are rounded to its type. The
/// next operator gets the result from before the rounding, so a chain rounds only at its end, or
/// where an operator calls `round_inputs`.
class Expansion {
 public:
  Expansion(Scope& scope, const Definition& definition, std::vector<Value*> inputs,
            const Origin* origin);

  /// Expands one node, and returns a value for each of its outputs.
  static std::vector<Value*> expand(Scope& scope, const Definition& definition,
                                    std::vector<Value*> inputs, const Origin* origin);

  Scope& scope() { return scope_; }

  const Definition& definition() const { return definition_; }

  std::size_t input_count() const { return inputs_.size(); }

  std::vector<Value*> inputs();

  /// Throws `ModelError` if the node lacks that input, or if it holds strings that are not
  /// allowed.
  Value* input(std::size_t index);

  /// Null if the node lacks that input.
  Value* optional_input(std::size_t index);

  /// The input in its own type, for an operator that only moves elements or needs their bits.
  Value* exact_input(std::size_t index) const;

  Value* optional_exact_input(std::size_t index) const {
    return index < inputs_.size() ? inputs_[index] : nullptr;
  }

  const std::vector<Value*>& exact_inputs() const { return inputs_; }

  /// Makes 16-bit inputs arrive with the range and precision of their type, still as float32. That
  /// is for an operator whose result jumps, as a test's or a comparison's does.
  void round_inputs() { rounds_inputs_ = true; }

  /// For an operator whose rule checks its types, or that takes any type.
  void allow_strings() { allows_strings_ = true; }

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

  /// All outputs of another operator.
  std::vector<Value*> apply(const Definition& definition, std::vector<Value*> inputs) {
    return expand(scope_, definition, std::move(inputs), origin_);
  }

  /// Applies an operation of the internal domain.
  template <std::derived_from<Operation> T>
  Value* apply(const T& operation, std::vector<Value*> inputs) {
    return apply(operation, std::move(inputs), 1).front();
  }

  template <std::derived_from<Operation> T>
  std::vector<Value*> apply(const T& operation, std::vector<Value*> inputs,
                            std::size_t output_count) {
    const Operator* const op = graph_.intern(operation);
    return scope_.add_node(op, std::move(inputs), origin_, output_count);
  }

  /// Gives all outputs by one node, whose operation is a `T`. One that has attributes is made from
  /// the definition, even if the graph has its equal, since that is what reads them.
  template <std::derived_from<Operation> T>
  void keep_as(std::vector<Value*> inputs) {
    std::shared_ptr<const T> operation;
    if constexpr (std::constructible_from<T, const Definition&>) {
      operation = std::make_shared<const T>(definition_);
    } else {
      operation = std::make_shared<const T>();
    }

    const Operator* op = graph_.intern(definition_, std::move(operation));
    outputs_ = scope_.add_node(op, std::move(inputs), origin_, outputs_.size());
  }

  /// Adds a node of this operator's type with an operation of its own, which equals no other.
  std::vector<Value*> add_unique(std::shared_ptr<const Operation> operation,
                                 std::vector<Value*> inputs, std::size_t output_count);

  bool has_output(std::size_t index) const { return index < outputs_.size(); }

  void set_output(Value* value, std::size_t index = 0) { outputs_[index] = value; }

  /// Sets as many outputs as the node has.
  void set_outputs(const std::vector<Value*>& values);

  /// For an output whose type is not that of the first float input.
  void set_output_as(DataType dtype, Value* value, std::size_t index = 0);

 private:
  Value* cast(Value* value, DataType dtype);
  void round_outputs();

  Scope& scope_;
  Graph& graph_;
  const Definition& definition_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
  const Origin* origin_;

  /// Per output, the type that it is to have, if that is known.
  std::vector<DataType> output_types_;

  /// The first float input that was read other than exactly, or the number of inputs.
  std::size_t first_float_input_;
  bool rounds_inputs_ = false;
  bool allows_strings_ = false;
};

}  // namespace headrace
