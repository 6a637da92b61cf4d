#pragma once

#include "../engine/graphs.h"
#include "api/calls/task_queue.h"
#include "api/engine.h"
#include "base/elements.h"

namespace headrace::testing {

using namespace std::chrono_literals;

/// Longer than any machine needs, so a wait that reaches it has hung.
inline constexpr Seconds patience(60);

inline TensorMap rows(std::int64_t count, unsigned seed = 1) {
  return {{"x", random_floats({count, 32}, seed)}};
}

inline std::string bits_of(const TensorMap& results) {
  std::string bits;
  for (const auto& [name, tensor] : results) {
    bits += fingerprint(tensor);
  }
  return bits;
}

/// `count` independent chains of `length` products over "x" [rows, 32], joined into "y".
inline GraphBuilder chains(std::size_t count, int length, bool names_streams = false) {
  GraphBuilder graph;
  unsigned seed = 0;
  const auto x = graph.input("x", DataType::float32, {"rows", 32});

  std::vector<GraphBuilder::Value> ends(count, x);
  for (int step = 0; step < length; ++step) {
    for (std::size_t chain = 0; chain < count; ++chain) {
      const GraphBuilder::NodeOptions options{.stream = names_streams ? std::optional(chain)
                                                                      : std::nullopt};
      const auto weights = graph.constant(random_floats({32, 32}, ++seed));
      const auto product = graph.add_node("MatMul", {ends[chain], weights}, {}, options);
      ends[chain] = graph.add_node("Tanh", product, {}, options).front();
    }
  }
  graph.output("y", graph.apply("Concat", ends, {{"axis", 0}}));
  return graph;
}

/// "y" is the rows of "x" at "indices", looked up on stream 1, plus a softmax from stream 0.
inline GraphBuilder lookup() {
  GraphBuilder graph;
  const auto x = graph.input("x", DataType::float32, {"rows", 32});
  const auto indices = graph.input("indices", DataType::int64, {"rows"});
  const auto found = graph.add_node("Gather", {x, indices}, {}, {.name = "find", .stream = 1});
  graph.output("y", graph.apply("Add", {found[0], graph.apply("Softmax", {x})}));
  return graph;
}

inline TensorMap lookup_of(std::int64_t index) {
  return {{"x", random_floats({2, 32})}, {"indices", int_vector({0, index})}};
}

/// Two branches, each of which adds 1 to "x" as often as "trips" says.
inline ModelSource two_loops() {
  const GraphSource body{
      .name = "body",
      .inputs = {{.name = "trip"}, {.name = "goes_on"}, {.name = "total"}},
      .outputs = {{.name = "goes_on"}, {.name = "next"}},
      .constants = {{"one", Tensor::from<float>({1}, {})}},
      .nodes = {{.type = "Add", .inputs = {"total", "one"}, .outputs = {"next"}}}};

  ModelSource source{.opsets = {{"", 21}}};
  source.graph.inputs = {{"x", DataType::float32, std::vector<Dimension>{1}},
                         {"trips", DataType::int64, std::vector<Dimension>()}};

  for (const std::size_t stream : {0, 1}) {
    const std::string name = stream == 0 ? "first" : "second";
    source.graph.outputs.push_back({.name = name});
    source.graph.nodes.push_back({.type = "Loop",
                                  .inputs = {"trips", "", "x"},
                                  .outputs = {name},
                                  .subgraphs = {body},
                                  .stream = stream});
  }
  return source;
}

inline std::vector<Tensor> trips(std::int64_t count) {
  return {Tensor::from<float>({0}, {1}), Tensor::from<std::int64_t>({count}, {})};
}

inline constexpr std::int64_t endless = std::numeric_limits<std::int64_t>::max();

/// Keeps a stream busy until it is told to stop, or goes.
class Blocker {
 public:
  explicit Blocker(const Stream& stream)
      : task_(std::make_shared<Engine>(two_loops(), LoadOptions())
                  ->submit(trips(endless), std::vector<CallOutput>(2), Deadline::max(),
                           {&queue_of(stream), 1})) {}

  Blocker(const Blocker&) = delete;
  Blocker& operator=(const Blocker&) = delete;

  ~Blocker() { stop(); }

  void stop() {
    task_->cancel();
    EXPECT_TRUE(task_->wait_until(deadline_after(patience)));
  }

 private:
  std::shared_ptr<Task> task_;
};

}  // namespace headrace::testing
