#include "models.h"

namespace headrace::testing {
namespace {

TEST(Slicing, AnySizeAndWindowGiveTheSameBits) {
  const GraphBuilder graph = transformer_layer();
  const TensorMap inputs = {{"x", random_floats({13, 40, 32})}};
  const std::string expected = bits_of(Model::load(graph, {.slicing = false}).run(inputs));

  for (const int streams : {1, 2}) {
    for (const Slicing& slicing : {Slicing(1, 1), Slicing(1, 8), Slicing(3, 2), Slicing(12, 3)}) {
      const Model model = Model::load(graph, {.streams = streams, .slicing = slicing});
      ASSERT_GT(model.plan({{"x", inputs.at("x")}}).regions.at(0).slice_count, 1);

      for (int call = 0; call < 5; ++call) {
        ASSERT_EQ(bits_of(model.run(inputs)), expected);
      }
    }
  }
}

TEST(Slicing, AFailureInOneSliceNamesItsNodeAndEndsTheCall) {
  GraphBuilder graph;
  const auto indices = graph.input("indices", DataType::int64, {"count"});
  const auto table = graph.constant(random_floats({4, 8}));
  const auto rows = graph.add_node("Gather", {table, indices}, {}, {.name = "find"}).front();
  graph.output("y", graph.apply("Softmax", {rows}));
  const Model model = Model::load(graph, {.slicing = {2, 3}});
  ASSERT_EQ(model.plan({{"indices", Shape{50}}}).regions.at(0).slice_count, 25);

  Ints good(50, 1);
  const std::string expected = bits_of(model.run({{"indices", int_vector(good)}}));

  for (std::size_t position = 0; position < good.size(); ++position) {
    Ints bad = good;
    bad[position] = 9;
    ASSERT_THAT([&] { model.run({{"indices", int_vector(bad)}}); },
                fails_with<InputError>("'find'"));
    ASSERT_EQ(bits_of(model.run({{"indices", int_vector(good)}})), expected);
  }
}

TEST(Slicing, ACancelledCallLeavesTheModelUsable) {
  const Model model = Model::load(transformer_layer(), {.slicing = {1, 2}});
  const TensorMap inputs = {{"x", random_floats({200, 16, 32})}};
  const std::string expected = bits_of(model.run(inputs));

  for (int round = 0; round < 20; ++round) {
    const Future future = model.submit(inputs);
    std::this_thread::sleep_for(50us * round);
    if (future.cancel()) {
      EXPECT_THROW(future.result(patience), Cancelled);
    }
    ASSERT_EQ(bits_of(model.run(inputs)), expected);
  }
}

}  // namespace
}  // namespace headrace::testing
