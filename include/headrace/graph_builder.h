#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "headrace/tensor.h"
#include "headrace/value_info.h"

namespace headrace {

struct ModelSource;

using Attribute = std::variant<std::int64_t, float, std::string, Tensor, std::vector<std::int64_t>,
                               std::vector<float>, std::vector<std::string>>;

using Attributes = std::map<std::string, Attribute, std::less<>>;

/// Describes a graph of ONNX operators in C++, for `Model::load`, which also checks it.
///
///     GraphBuilder graph;
///     auto x = graph.input("x", DataType::float32, {"rows", 4});
///     graph.output("y", graph.apply("Softmax", {x}, {{"axis", -1}}));
///     Model model = Model::load(graph);
class GraphBuilder {
 public:
  /// A value of this builder's graph. A default one stands for an optional input that is left out.
  class Value {
    friend class GraphBuilder;
    std::string name_;
  };

  struct NodeOptions {
    /// The name that errors give for the node.
    std::string name{};
    std::size_t output_count = 1;

    /// The logical stream to run it on, taken modulo the most streams that the model may use. Once
    /// one node names its stream, those that do not are on stream 0.
    std::optional<std::size_t> stream{};
  };

  /// Operators have the meaning that they have in this version of ONNX's default domain.
  explicit GraphBuilder(int opset = 21);
  GraphBuilder(GraphBuilder&& other) noexcept;
  GraphBuilder& operator=(GraphBuilder&& other) noexcept;
  ~GraphBuilder();

  Value input(std::string name, DataType dtype, std::vector<Dimension> shape);

  /// Copies the elements of `tensor`.
  Value constant(const Tensor& tensor);

  /// The value that the session's variable has when the call starts.
  Value variable(std::string name, DataType dtype, const std::vector<Dimension>& shape);

  /// Gives the variable this value once the call has succeeded. It is created if need be.
  void assign(std::string name, const Value& value);

  /// Adds a node with one output. An operator of another domain is written "domain.Type".
  Value apply(std::string type, const std::vector<Value>& inputs, Attributes attributes = {});

  /// Adds a node with a name, or with several outputs.
  std::vector<Value> add_node(std::string type, const std::vector<Value>& inputs,
                              Attributes attributes, const NodeOptions& options);

  void output(std::string name, const Value& value);

 private:
  friend class Model;

  Value new_value();

  std::unique_ptr<ModelSource> source_;
  std::size_t value_count_ = 0;
};

}  // namespace headrace
