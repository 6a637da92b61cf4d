#include "graphs.h"

namespace headrace::testing {
namespace {

using extension::Lowering;
using extension::RuleInput;
using extension::Size;
using extension::Sizes;
using ::testing::AllOf;
using ::testing::ElementsAre;

using RuleInputs = std::vector<RuleInput>;

Plugin with(const extension::Operator& definition) {
  return [definition](extension::Registry& registry) { registry.add_operator(definition); };
}

/// Fills the first output with the elements of the first input, plus `amount`, over and over.
extension::Kernel adding(float amount, int* launches = nullptr) {
  return {"add", [=](const extension::Launch& launch) {
            const auto input = launch.input(0).values<const float>();
            const auto output = launch.output(0).values<float>();
            for (std::size_t index = 0; index < output.size(); ++index) {
              output[index] = input[index % input.size()] + amount;
            }
            if (launches != nullptr) {
              ++*launches;
            }
          }};
}

extension::Operator own(extension::ShapeRule shapes = {}) {
  return {.domain = "test",
          .type = "Own",
          .shapes = std::move(shapes),
          .converter = extension::one_kernel(adding(1))};
}

GraphBuilder one_node(const std::string& type = "test.Own", const Attributes& attributes = {}) {
  GraphBuilder graph;
  const auto x = graph.input("x", DataType::float32, {"length"});
  graph.output("y", graph.add_node(type, {x}, attributes, {.name = "it"})[0]);
  return graph;
}

std::vector<float> run(const Model& model, const std::vector<float>& x = {-1, 2}) {
  return values_of<float>(model.run({{"x", Tensor::from(x, {std::ssize(x)})}}).at("y"));
}

#ifdef HEADRACE_ADDRESS_SANITIZER

TEST(Plugin, ThatWritesPastATensorInTheArenaIsCaught) {
  extension::Operator overrunning = own();
  overrunning.converter =
      extension::one_kernel({"overrun", [](const extension::Launch& launch) {
                               const auto output = launch.output(0).values<float>();
                               *static_cast<volatile float*>(output.data() + output.size()) = 0;
                             }});

  GraphBuilder graph;
  const auto x = graph.input("x", DataType::float32, {"length"});
  graph.output("y", graph.apply("Softmax", {graph.apply("test.Own", {x})}));

  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(run(Model::load(graph, {.plugins = {with(overrunning)}})), "use-after-poison");
}

#endif

TEST(Plugin, BelongsToOneModel) {
  EXPECT_THAT(run(Model::load(one_node(), {.plugins = {with(own())}})), ElementsAre(0, 3));
  EXPECT_THAT([] { Model::load(one_node()); }, fails_with<UnsupportedError>("test.Own"));
}

TEST(Plugin, ReplacesABuiltInOperatorOnlyWhereTheFileNamesIt) {
  const Plugin relu = with({.type = "Relu", .converter = extension::one_kernel(adding(10))});
  const Plugin product = with({.type = "Mul", .converter = extension::one_kernel(adding(10))});

  EXPECT_THAT(run(Model::load(one_node("Relu"), {.plugins = {relu}})), ElementsAre(9, 12));
  EXPECT_EQ(run(Model::load(one_node("Mish"), {.plugins = {product}})),
            run(Model::load(one_node("Mish"))));
}

TEST(Plugin, TheLaterOfTwoWinsFromItsOpsetOn) {
  const auto relu = [](int first_opset, float amount) {
    return with({.type = "Relu",
                 .first_opset = first_opset,
                 .converter = extension::one_kernel(adding(amount))});
  };
  const auto first_of = [](std::vector<Plugin> plugins) {
    return run(Model::load(one_node("Relu"), {.plugins = std::move(plugins)}), {0})[0];
  };

  EXPECT_EQ(first_of({relu(15, 1), relu(1, 2)}), 2);
  EXPECT_EQ(first_of({relu(1, 1), relu(22, 2)}), 1);
  EXPECT_EQ(first_of({relu(22, 2)}), 0);
}

TEST(Plugin, ANodeNamesItsConverterAndKeepsItsRule) {
  const Plugin plugin = [](extension::Registry& registry) {
    registry.add_converter("mine", extension::one_kernel(adding(5)));
  };

  GraphBuilder graph;
  const auto x = graph.input("x", DataType::float32, {"length"});
  const auto real = graph.apply("Concat", {x, x}, {{"axis", 0}});
  const auto named = graph.apply("Concat", {x, x}, {{"axis", 0}, {"headrace.converter", "mine"}});
  graph.output("y", graph.apply("Add", {real, named}));

  for (const bool optimize : {true, false}) {
    EXPECT_THAT(run(Model::load(graph, {.optimize = optimize, .plugins = {plugin}})),
                ElementsAre(3, 9, 3, 9));
  }
  EXPECT_THAT([&] { Model::load(graph); }, fails_with<UnsupportedError>("converter 'mine'"));
}

TEST(Plugin, AKernelsStageFollowsFromItsInputsUnlessItHasAnEffect) {
  for (const bool has_effect : {false, true}) {
    int launches = 0;
    extension::Operator definition = own();
    definition.converter = extension::one_kernel(adding(1, &launches));
    definition.has_effect = has_effect;

    // It is too large to be folded.
    GraphBuilder graph;
    graph.output("y", graph.apply("test.Own", {graph.constant(random_floats({5000}))}));
    const Model model = Model::load(graph, {.plugins = {with(definition)}});
    EXPECT_EQ(launches, has_effect ? 0 : 1);

    model.run({});
    model.run({});
    EXPECT_EQ(launches, has_effect ? 2 : 1);
  }
}

TEST(Plugin, AKernelSeesViewsAsRowMajorArraysAndKnowsWhatIsLeftOut) {
  std::vector<DataType> types;
  extension::Operator definition = own();
  definition.converter =
      extension::one_kernel({"look", [&](const extension::Launch& launch) {
                               types = {launch.input(1).dtype, launch.input(2).dtype};
                               adding(0).run(launch);
                             }});

  GraphBuilder graph;
  const auto x = graph.input("x", DataType::float32, {2, 2});
  graph.output("y", graph.apply("test.Own", {graph.apply("Transpose", {x}), {}, x}));

  const TensorMap results = Model::load(graph, {.plugins = {with(definition)}})
                                .run({{"x", Tensor::from<float>({1, 2, 3, 4}, {2, 2})}});
  EXPECT_THAT(values_of<float>(results.at("y")), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(types, ElementsAre(DataType::undefined, DataType::float32));
}

TEST(Plugin, ARuleReadsTheElementsOfItsShapeInputs) {
  extension::Operator definition = own([](const extension::Node&, const RuleInputs& inputs) {
    return std::vector<Sizes>{{inputs[0].shape[0] * inputs[1].elements.at(0)}};
  });
  definition.shape_inputs = {1};

  GraphBuilder graph;
  const auto x = graph.input("x", DataType::float32, {"length"});
  graph.output("y", graph.apply("test.Own", {x, graph.input("times", DataType::int64, {1})}));
  const Model model = Model::load(graph, {.plugins = {with(definition)}});

  for (const std::int64_t times : {3, 0, 2}) {
    const TensorMap results =
        model.run({{"x", random_floats({2})}, {"times", int_vector({times})}});
    EXPECT_EQ(results.at("y").shape(), Shape{2 * times});
  }
}

TEST(Plugin, ARuleThatGoesBackOnItsWordIsRefused) {
  const auto fickle = [](const extension::Node&, const RuleInputs& inputs) {
    const Size length = inputs[0].shape[0];
    return std::vector<Sizes>{{length.is_known() ? length + 1 : length}};
  };

  // The rewrites take this from the input's shape.
  GraphBuilder graph;
  const auto x = graph.input("x", DataType::float32, {"length"});
  const auto result = graph.apply("test.Own", {x});
  graph.output("y", result);
  graph.output("shape", graph.apply("Shape", {result}));

  EXPECT_THAT([&] { run(Model::load(graph, {.plugins = {with(own(fickle))}})); },
              fails_with<ModelError>("gives [3], but what it gave at load implies [2]"));
}

TEST(Plugin, FailuresNameTheNodeAndKeepTheirClass) {
  const auto load_and_run = [](const extension::Converter& converter) {
    return [=] {
      run(Model::load(
          one_node(),
          {.plugins = {with({.domain = "test", .type = "Own", .converter = converter})}}));
    };
  };
  const auto throwing = [](const auto& exception) {
    return extension::one_kernel({"fail", [=](const extension::Launch&) { throw exception; }});
  };

  EXPECT_THAT(load_and_run(throwing(InputError("too large"))),
              fails_with<InputError>("node 'it' (Own): too large"));
  EXPECT_THAT(load_and_run(throwing(std::out_of_range("lost"))),
              fails_with<Error>("node 'it' (Own): lost"));

  EXPECT_THAT(load_and_run([](Lowering&) {}), fails_with<ModelError>("does not set output 0"));
  EXPECT_THAT(load_and_run([](Lowering& lowering) { lowering.input(1); }),
              fails_with<ModelError>("asks for input 1"));
  EXPECT_THAT(load_and_run([](Lowering& lowering) { lowering.set_output(0, {}); }),
              fails_with<ModelError>("left out"));

  const auto too_long = [](Lowering& lowering) {
    const auto shape = lowering.derive_shape(DataType::float32, {lowering.input(0)},
                                             [](const auto&) { return Shape{7}; });
    lowering.set_output(0, lowering.launch(adding(0), {lowering.input(0)}, {shape})[0]);
  };
  EXPECT_THAT(load_and_run(too_long), AllOf(fails_with<ModelError>("gives float32[7]"),
                                            fails_with<ModelError>("rules give float32[2]")));
}

TEST(Plugin, AnOperatorWithOnlyRulesCanBeMocked) {
  extension::Operator definition = own([](const extension::Node&, const RuleInputs& inputs) {
    return std::vector<Sizes>{{inputs[0].shape[0] + 1}};
  });
  definition.converter = {};

  EXPECT_THAT([&] { Model::load(one_node(), {.plugins = {with(definition)}}); },
              fails_with<UnsupportedError>("test.Own"));
  EXPECT_THAT(run(Model::load(one_node(), {.mock = true, .plugins = {with(definition)}})),
              ElementsAre(0, 0, 0));
}

}  // namespace
}  // namespace headrace::testing
