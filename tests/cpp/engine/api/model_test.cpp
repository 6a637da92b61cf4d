#include <thread>

#include "graphs.h"

namespace headrace::testing {
namespace {

using ::testing::ElementsAre;

struct ModelTest : ::testing::Test {
  GraphBuilder graph;
  GraphBuilder::Value x = graph.input("x", DataType::float32, {"rows", 2});
  Tensor numbers = Tensor::from<float>({1, -2, 0, 4}, {2, 2});
};

TEST_F(ModelTest, RunsWhatWasBuilt) {
  const auto weights = graph.constant(Tensor::from<float>({1, 2, 3, 4, 5, 6}, {2, 3}));
  graph.output("y", graph.apply("Relu", {graph.apply("MatMul", {x, weights})}));
  const Model model = Model::load(graph, {.threads = 2});

  EXPECT_EQ(model.outputs()[0].shape, (std::vector<Dimension>{{}, 3}));
  EXPECT_EQ(model.plan({{"x", Shape{7, 2}}}).outputs[0].shape, (Shape{7, 3}));
  EXPECT_THAT(values_of<float>(model.run({{"x", numbers}}).at("y")),
              ElementsAre(0, 0, 0, 16, 20, 24));
}

TEST_F(ModelTest, ReturnsTheSelectedPartOfAnOutput) {
  const auto weights = graph.constant(Tensor::from<float>({1, 2, 3, 4, 5, 6}, {2, 3}));
  graph.output("y", graph.apply("MatMul", {x, weights}));
  const Model model = Model::load(graph, {.select = {{"y", {-1, indexing::Slice{.step = -2}}}}});

  EXPECT_THAT(values_of<float>(model.run({{"x", numbers}}).at("y")), ElementsAre(24, 16));
  EXPECT_THAT([&] { Model::load(graph, {.skip_padding = true}); },
              fails_with<UnsupportedError>("has no attention"));
}

TEST_F(ModelTest, OutputsShareMemoryWithNothing) {
  const auto negated = graph.apply("Neg", {x});
  graph.output("input", x);
  graph.output("first", negated);
  graph.output("second", negated);
  graph.output("constant", graph.constant(numbers));
  const Model model = Model::load(graph);

  for (int call = 0; call < 2; ++call) {
    for (const auto& [name, tensor] : model.run({{"x", numbers}})) {
      const float sign = name == "first" || name == "second" ? -1 : 1;
      EXPECT_THAT(values_of<float>(tensor), ElementsAre(sign, -2 * sign, 0, 4 * sign)) << name;
      std::ranges::fill(tensor.values<float>(), 99);
    }
  }
}

TEST_F(ModelTest, AnOutputThatIsNotRequestedIsNotComputed) {
  const auto index = graph.input("index", DataType::int64, {1});
  graph.output("negated", graph.apply("Neg", {x}));
  graph.output("row", graph.add_node("Gather", {x, index}, {}, {.name = "pick"})[0]);
  const Model model = Model::load(graph);
  const TensorMap inputs = {{"x", numbers}, {"index", int_vector({5})}};

  EXPECT_THAT([&] { model.run(inputs); }, fails_with<InputError>("node 'pick' (Gather)"));
  EXPECT_EQ(model.run(inputs, {.outputs = {"negated"}}).size(), 1);
}

TEST_F(ModelTest, AnInputsValuesCanDecideAShape) {
  graph.output("y", graph.apply("Reshape", {x, graph.input("shape", DataType::int64, {2})}));
  const Model model = Model::load(graph);

  for (const Ints& shape : {Ints{1, 4}, Ints{4, 1}, Ints{1, 4}}) {
    const Tensor result = model.run({{"x", numbers}, {"shape", int_vector(shape)}}).at("y");
    EXPECT_EQ(result.shape(), Shape(shape.begin(), shape.end()));
  }

  EXPECT_EQ(model.plan({{"x", Shape{3, 2}}, {"shape", int_vector({-1, 1})}}).outputs[0].shape,
            (Shape{6, 1}));
  EXPECT_THAT([&] { model.plan({{"x", Shape{3, 2}}, {"shape", Shape{2}}}); },
              fails_with<InputError>("the values of input 'shape' decide a shape"));
}

TEST_F(ModelTest, AShapeCanDependOnComputedData) {
  const auto flat = graph.apply("Reshape", {x, graph.constant(int_vector({-1}))});
  const auto kept =
      graph.apply("Gather", {flat, graph.apply("NonZero", {graph.apply("Relu", {flat})})});
  graph.output("flat", flat);
  graph.output("kept", graph.apply("Neg", {kept}));
  const Model model = Model::load(graph);

  EXPECT_FALSE(model.plan({{"x", Shape{2, 2}}}).outputs[1].shape);
  EXPECT_THAT(values_of<float>(model.run({{"x", numbers}}).at("kept")), ElementsAre(-1, -4));
  EXPECT_EQ(model.run({{"x", Tensor::from<float>({0, 0, 0, 0}, {2, 2})}}).at("kept").shape(),
            (Shape{1, 0}));

  const Tensor buffer = Tensor::empty(DataType::float32, {1, 2});
  model.run({{"x", numbers}}, {.out = {{"kept", buffer}}});
  EXPECT_THAT(values_of<float>(buffer), ElementsAre(-1, -4));
}

TEST_F(ModelTest, AFaultOfTheGraphIsAModelErrorThatNamesTheNode) {
  const auto weights = graph.constant(random_floats({3, 3}));
  graph.output("y", graph.add_node("MatMul", {x, weights}, {}, {.name = "project"})[0]);

  EXPECT_THAT([&] { Model::load(graph); },
              fails_with<ModelError>("node 'project' (MatMul): the shapes [?, 2] and [3, 3]"));
}

TEST(Model, ConcurrentCallsGiveTheBitsOfLoneCalls) {
  const Model lone = Model::load(transformer_layer(), {.threads = 1});
  const Model shared = Model::load(transformer_layer());

  std::vector<std::jthread> callers;
  callers.reserve(6);
  for (unsigned seed = 0; seed < 6; ++seed) {
    callers.emplace_back([&, seed] {
      std::mt19937 engine(seed);
      for (int call = 0; call < 50; ++call) {
        const auto size = [&](unsigned most) { return static_cast<std::int64_t>(engine() % most); };
        const TensorMap inputs = {{"x", random_floats({size(4), size(90), 32}, seed)}};
        ASSERT_EQ(values_of<float>(shared.run(inputs).at("y")),
                  values_of<float>(lone.run(inputs).at("y")));
      }
    });
  }
}

}  // namespace
}  // namespace headrace::testing
