#include "graphs.h"
#include "lowering/exec_graph/flatten.h"
#include "runtime/executor.h"

namespace headrace::testing {
namespace {

/// Kernels that each write a buffer of 1024 bytes.
struct StreamsTest : ::testing::Test {
  ValueId write(std::uint8_t stream, std::vector<ValueId> inputs) {
    const KernelId kernel = graph.emit({
        .kernel = {.name = "write", .run = [](const KernelContext&) {}, .has_effect = true},
        .inputs = std::move(inputs),
        .results = {Result::buffer(graph.constant(Layout::dense(DataType::uint8, {1024})))},
        .lane = stream,
    });
    return graph.result<Buffer>(kernel).id;
  }

  std::size_t arena_blocks() {
    const LoadedProgram loaded(flatten(std::move(graph), cpu::device()), cpu::device());
    return Executor(loaded).plan({}, {}).memory().total_bytes() / 1024;
  }

  ExecGraph graph;
};

TEST_F(StreamsTest, ChainsOnOneStreamShareMemory) {
  write(0, {write(0, {write(0, {})})});
  write(0, {write(0, {write(0, {})})});
  EXPECT_EQ(arena_blocks(), 2);
}

TEST_F(StreamsTest, UnorderedStreamsShareNone) {
  write(0, {write(0, {write(0, {})})});
  write(1, {write(1, {write(1, {})})});
  EXPECT_EQ(arena_blocks(), 4);
}

TEST_F(StreamsTest, ADependencyAcrossStreamsOrdersThem) {
  const ValueId first = write(0, {write(0, {write(0, {})})});
  write(1, {write(1, {write(1, {first})})});
  EXPECT_EQ(arena_blocks(), 2);
}

std::size_t arena_bytes(const GraphBuilder& graph, const Shape& shape) {
  return Model::load(graph).plan({{"x", shape}}).arena_bytes;
}

/// Its rows are long enough for Softmax to need no workspace.
struct InPlaceTest : ::testing::Test {
  GraphBuilder graph;
  GraphBuilder::Value x = graph.input("x", DataType::float32, {"rows", 48});
};

TEST_F(InPlaceTest, AProducerWritesIntoTheOutputThroughAReshape) {
  graph.output("y", graph.apply("Flatten", {graph.apply("Softmax", {x})}, {{"axis", 0}}));
  EXPECT_EQ(arena_bytes(graph, {100, 48}), 0);
}

TEST_F(InPlaceTest, ProducersWriteIntoAConcatWhereTheirPlacesAreDense) {
  const auto pieces = {graph.apply("Softmax", {x}), graph.apply("Tanh", {x})};
  graph.output("y", graph.apply("Concat", pieces, {{"axis", 1}}));
  EXPECT_EQ(arena_bytes(graph, {1, 48}), 0);
  EXPECT_EQ(arena_bytes(graph, {2, 48}), 2 * (384 + 2 * Redzone::width));
}

TEST_F(InPlaceTest, ViewsTakeNoMemory) {
  const auto turned = graph.apply("Transpose", {x});
  const auto part = graph.apply(
      "Slice", {turned, graph.constant(int_vector({2})), graph.constant(int_vector({10}))});
  const auto split = graph.apply("Reshape", {part, graph.constant(int_vector({2, 4, -1}))});
  graph.output("y", graph.apply("Tanh", {split}));
  EXPECT_EQ(arena_bytes(graph, {100, 48}), 0);
}

TEST(MemoryPlan, AttentionIsLinearInLength) {
  const GraphBuilder graph = transformer_layer();
  EXPECT_LE(arena_bytes(graph, {1, 8192, 32}), 9 * arena_bytes(graph, {1, 1024, 32}));
}

}  // namespace
}  // namespace headrace::testing
