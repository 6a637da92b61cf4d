// What lowering does with nodes, seen through stand-ins whose kernel the test supplies.

#include <set>

#include "api/engine.h"
#include "graphs.h"

namespace headrace::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::UnorderedElementsAre;

struct MockTest : ::testing::Test {
  /// Its kernel logs the node, and gives each output the number of kernels so far.
  Mock logging(bool override = false) {
    return {.override = override, .kernel = [this](const extension::Launch& launch) {
              log.push_back(launch.node().name);
              for (std::size_t index = 0; index < launch.output_count(); ++index) {
                std::ranges::fill(launch.output(index).values<float>(), log.size());
                addresses.insert(launch.output(index).data);
              }
            }};
  }

  GraphBuilder::Value add(const std::string& name, const std::vector<GraphBuilder::Value>& inputs,
                          const std::string& type = "test.Unknown") {
    return graph.add_node(type, inputs, {}, {.name = name})[0];
  }

  static std::vector<float> run(const Model& model) {
    return values_of<float>(model.run({{"x", Tensor::from<float>({1, 2}, {2})}}).at("y"));
  }

  GraphBuilder graph;
  GraphBuilder::Value x = graph.input("x", DataType::float32, {"length"});

  std::vector<std::string> log;
  std::set<void*> addresses;
};

TEST_F(MockTest, TheTestsKernelRunsBetweenRealOnes) {
  graph.output("y", graph.apply("Add", {add("second", {add("first", {x})}), x}));
  const Model model = Model::load(graph, {.mock = logging()});

  EXPECT_THAT(run(model), ElementsAre(3, 4));
  EXPECT_THAT(log, ElementsAre("first", "second"));
  EXPECT_THAT(model.warnings(), ElementsAre(HasSubstr("2 nodes: 'first' (test.Unknown)")));
}

TEST_F(MockTest, AStandInIsNeverFoldedMergedOrDropped) {
  const auto weights = graph.constant(random_floats({2}));
  add("unread", {x});
  graph.add_node("test.Unknown", {x}, {}, {.name = "no outputs", .output_count = 0});
  graph.output("y", graph.apply("Sub", {add("one", {weights}), add("twin", {weights})}));

  const Model model = Model::load(graph, {.mock = logging()});
  EXPECT_THAT(log, IsEmpty());
  EXPECT_THAT(run(model), ElementsAre(-1, -1));
  EXPECT_THAT(log, ElementsAre("unread", "no outputs", "one", "twin"));
}

TEST_F(MockTest, AChainTakesTurnsOnTwoBuffers) {
  GraphBuilder::Value value = x;
  for (int link = 0; link < 20; ++link) {
    value = add("link", {value});
  }
  graph.output("y", graph.apply("Neg", {value}));

  EXPECT_THAT(run(Model::load(graph, {.mock = logging()})), ElementsAre(-20, -20));
  EXPECT_EQ(addresses.size(), 2);
}

TEST_F(MockTest, ANodesOwnConverterIsNeverReplaced) {
  const Plugin plugin = [](extension::Registry& registry) {
    registry.add_converter("pass",
                           [](auto& lowering) { lowering.set_output(0, lowering.input(0)); });
  };
  const auto negated = add("negated", {x}, "Neg");
  graph.output("y", graph.apply("Neg", {negated}, {{"headrace.converter", "pass"}}));

  EXPECT_THAT(run(Model::load(graph, {.mock = logging(/*override=*/true), .plugins = {plugin}})),
              ElementsAre(1, 1));
  EXPECT_THAT(log, ElementsAre("negated"));
}

TEST_F(MockTest, WithOverrideNothingRealIsPackedOrLaunched) {
  const ModelSource source = [] {
    ModelSource made =
        source_of({{"x", 2}}, {{.type = "MatMul", .inputs = {"x", "weights"}, .outputs = {"a"}},
                               {.type = "RandomNormalLike", .inputs = {"a"}, .outputs = {"y"}}});
    made.graph.constants = {{"weights", random_floats({100, 100})}};
    return made;
  }();

  const Summary summary = Engine(source, {.mock = Mock{.override = true}}).summary();
  EXPECT_THAT(summary.stages[index_of(Stage::load)].kernels, IsEmpty());
  EXPECT_THAT(summary.stages[index_of(Stage::run)].kernels,
              UnorderedElementsAre(Key("stand_in"), Key("copy")));
}

TEST_F(MockTest, AModelWithNothingToMockIsReal) {
  graph.output("y", graph.apply("Neg", {x}));
  const Model model = Model::load(graph, {.mock = true});

  EXPECT_THAT(run(model), ElementsAre(-1, -2));
  EXPECT_THAT(model.warnings(), IsEmpty());
  EXPECT_THAT(model.plan({{"x", Shape{2}}}).mocked, IsEmpty());
}

}  // namespace
}  // namespace headrace::testing
