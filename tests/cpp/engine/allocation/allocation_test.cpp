#include "allocation/allocation_hooks.h"
#include "graphs.h"

namespace headrace::testing {
namespace {

template <class Action>
std::int64_t allocations_in(const Action& action) {
  const std::int64_t before = allocation_count();
  action();
  return allocation_count() - before;
}

TEST(Allocation, AWarmCallAllocatesOnlyItsOutputs) {
  const Model model = Model::load(transformer_layer());

  std::vector<TensorMap> calls;
  for (const Shape& shape : {Shape{1, 5, 32}, Shape{8, 300, 32}, Shape{2, 64, 32}}) {
    calls.push_back({{"x", random_floats(shape)}});
    EXPECT_GT(allocations_in([&] { model.run(calls.back()); }), 2);
  }

  // One for the list of outputs, and one for the output in it, whichever warm shape comes next.
  for (const TensorMap& inputs : calls) {
    EXPECT_EQ(allocations_in([&] { model.run(inputs); }), 2);

    const RunOptions options{.out = model.run(inputs)};
    EXPECT_EQ(allocations_in([&] { model.run(inputs, options); }), 1);
  }
}

TEST(Allocation, AWarmCallOfANestedProgramAllocatesOnlyItsOutputs) {
  GraphBuilder graph;
  const auto indices = graph.apply("NonZero", {graph.input("x", DataType::float32, {"length"})});
  graph.output("y", graph.apply("Neg", {indices}));

  const Model model = Model::load(graph);
  const TensorMap inputs = {{"x", random_floats({100})}};
  model.run(inputs);
  EXPECT_EQ(allocations_in([&] { model.run(inputs); }), 2);
}

TEST(Allocation, AWarmCallAllocatesNothingForAVariableThatKeepsItsShape) {
  GraphBuilder graph;
  graph.assign("total", graph.apply("Tanh", {graph.variable("total", DataType::float32, {100})}));

  const Model model = Model::load(graph);
  model.session().set("total", random_floats({100}));
  model.run({});
  model.run({});
  EXPECT_EQ(allocations_in([&] { model.run({}); }), 0);
}

TEST(Allocation, AWarmCallOnTwoStreamsAllocatesOnlyItsOutputs) {
  const Model model = Model::load(transformer_layer(), {.threads = 1, .streams = 2});
  const TensorMap inputs = {{"x", random_floats({2, 9, 32})}};
  model.run(inputs);

  ASSERT_EQ(model.stream_count(), 2);
  EXPECT_EQ(allocations_in([&] { model.run(inputs); }), 2);
}

TEST(Allocation, ALaunchOfAsStridedAllocatesNothing) {
  const Tensor memory = random_floats({700, 600});
  const Tensor source(DataType::float32, {600, 700}, {1, 600}, memory.data());
  const Tensor out = Tensor::empty(DataType::float32, {700, 600});

  const AsStrided copy(source, out.shape(), {1, 700}, 0, {.threads = 1});
  std::vector<std::byte> workspace(copy.workspace_bytes());
  EXPECT_EQ(allocations_in([&] { AsStrided(copy).launch(source, out, workspace); }), 0);
}

}  // namespace
}  // namespace headrace::testing
