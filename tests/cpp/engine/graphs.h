#pragma once

#include <gmock/gmock.h>

#include <mutex>
#include <random>
#include <vector>

#include "api/devices/builtins.h"
#include "cpu/device.h"
#include "graph/import.h"
#include "headrace/headrace.h"
#include "lowering/lower.h"

namespace headrace::testing {

using Ints = std::vector<std::int64_t>;

inline Tensor random_floats(const Shape& shape, unsigned seed = 1) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal;

  Tensor tensor = Tensor::empty(DataType::float32, shape);
  for (float& value : tensor.values<float>()) {
    value = normal(engine);
  }
  return tensor;
}

inline Tensor int_vector(const Ints& values) {
  return Tensor::from(values, {std::ssize(values)});
}

template <class T>
std::vector<T> values_of(const Tensor& tensor) {
  const std::span<T> values = tensor.values<T>();
  return {values.begin(), values.end()};
}

inline Target cpu_target(const Registries& registries = builtin_registries()) {
  return {registries, cpu::device()};
}

/// Nodes over float32 inputs whose sizes are all open, with the last node's first output as output.
inline ModelSource source_of(const std::map<std::string, std::size_t>& input_ranks,
                             std::vector<NodeSource> nodes) {
  ModelSource source{.opsets = {{"", 21}}};
  for (const auto& [name, rank] : input_ranks) {
    source.graph.inputs.push_back({name, DataType::float32, std::vector<Dimension>(rank)});
  }
  source.graph.outputs = {{.name = nodes.back().outputs.front()}};
  source.graph.nodes = std::move(nodes);
  return source;
}

/// Self-attention and a feed-forward block over "x" [batch, length, 32], spelled as exporters do.
inline GraphBuilder transformer_layer() {
  GraphBuilder graph;
  unsigned seed = 0;
  const auto x = graph.input("x", DataType::float32, {"batch", "length", 32});

  const auto weights = [&](const Shape& shape) {
    return graph.constant(random_floats(shape, ++seed));
  };
  const auto dense = [&](const GraphBuilder::Value& input) {
    return graph.apply("Add", {graph.apply("MatMul", {input, weights({32, 32})}), weights({32})});
  };
  const auto heads = [&](const Ints& order) {
    const auto split = graph.apply("Reshape", {dense(x), graph.constant(int_vector({0, 0, 4, 8}))});
    return graph.apply("Transpose", {split}, {{"perm", order}});
  };

  const auto scores = graph.apply("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})});
  auto mixed = graph.apply("MatMul", {graph.apply("Softmax", {scores}), heads({0, 2, 1, 3})});
  mixed = graph.apply("Transpose", {mixed}, {{"perm", Ints{0, 2, 1, 3}}});
  mixed = graph.apply("Reshape", {mixed, graph.apply("Shape", {x})});

  const auto sum = graph.apply("Add", {dense(mixed), x});
  const auto normalized = graph.apply("LayerNormalization", {sum, weights({32}), weights({32})});
  graph.output("y", graph.apply("Gelu", {dense(normalized)}));
  return graph;
}

/// Hands each event to a function, one at a time.
class Watcher final : public Observer {
 public:
  explicit Watcher(std::function<void(const KernelEvent&)> watch) : watch_(std::move(watch)) {}

  void on_kernel(const KernelEvent& event) override {
    const std::scoped_lock lock(mutex_);
    watch_(event);
  }

 private:
  std::mutex mutex_;
  std::function<void(const KernelEvent&)> watch_;
};

template <class ErrorType>
auto fails_with(const std::string& text) {
  return ::testing::ThrowsMessage<ErrorType>(::testing::HasSubstr(text));
}

}  // namespace headrace::testing
