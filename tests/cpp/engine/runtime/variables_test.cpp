#include "api/sessions/session_data.h"
#include "graphs.h"

namespace headrace::testing {
namespace {

using ::testing::ElementsAre;

Tensor floats(const std::vector<float>& values) {
  return Tensor::from(values, {std::ssize(values)});
}

struct VariablesTest : ::testing::Test {
  static GraphBuilder::Value read(GraphBuilder& from, const std::string& name) {
    return from.variable(name, DataType::float32, {"length"});
  }

  std::vector<float> held(const std::string& name) const {
    return values_of<float>(session.get(name));
  }

  const void* address_of(const std::string& name) const {
    return data_of(session)
        .take_turn(VariableStore::Access::read)
        .variables()
        .at(name)
        .value()
        .data();
  }

  GraphBuilder graph;
  const Session session;
  const RunOptions in_session{.session = session};
};

TEST_F(VariablesTest, OneGraphInitializesASecondUpdatesAndAThirdReads) {
  graph.assign("total", graph.constant(floats({1, 2})));

  GraphBuilder update;
  const auto x = update.input("x", DataType::float32, {2});
  update.assign("total", update.apply("Add", {read(update, "total"), x}));

  GraphBuilder reader;
  reader.output("y", reader.apply("Add", {read(reader, "total"), read(reader, "total")}));

  Model::load(graph).run({}, in_session);
  Model::load(update).run({{"x", floats({10, 20})}}, in_session);
  EXPECT_THAT(values_of<float>(Model::load(reader).run({}, in_session).at("y")),
              ElementsAre(22, 44));
}

TEST_F(VariablesTest, ReadsSeeTheValuesFromBeforeTheCallOnAnyStream) {
  const auto negated = [&](const std::string& name, std::size_t stream) {
    return graph.add_node("Neg", {read(graph, name)}, {}, {.stream = stream}).front();
  };
  graph.assign("a", negated("b", 1));
  graph.assign("b", negated("a", 2));
  graph.output("old", read(graph, "a"));

  const Model model = Model::load(graph);
  session.set("a", floats({1}));
  session.set("b", floats({2, 3}));

  EXPECT_THAT(values_of<float>(model.run({}, in_session).at("old")), ElementsAre(1));
  EXPECT_THAT(held("a"), ElementsAre(-2, -3));
  EXPECT_THAT(held("b"), ElementsAre(-1));
}

TEST_F(VariablesTest, AppendingLeavesTheOldElementsWhereTheyAre) {
  const auto x = graph.input("x", DataType::float32, {2, 1});
  const auto log = graph.variable("log", DataType::float32, {2, "length"});
  graph.assign("log", graph.apply("Concat", {log, x}, {{"axis", 1}}));

  const Model model = Model::load(graph);
  session.set("log", Tensor::empty(DataType::float32, {2, 0}));

  int moves = 0;
  for (int step = 0; step < 1000; ++step) {
    const void* before = address_of("log");
    const auto number = static_cast<float>(step);
    model.run({{"x", Tensor::from<float>({number, -number}, {2, 1})}}, in_session);
    moves += address_of("log") == before ? 0 : 1;
  }

  EXPECT_LT(moves, 20);
  EXPECT_EQ(model.plan({{"x", Shape{2, 1}}, {"variable:log", Shape{2, 1000}}}).arena_bytes, 0);

  const std::vector<float> values = held("log");
  for (int step = 0; step < 1000; ++step) {
    ASSERT_EQ(values.at(step), step);
    ASSERT_EQ(values.at(1000 + step), -step);
  }
}

TEST_F(VariablesTest, ErrorsNameTheVariable) {
  graph.output("y", graph.variable("h", DataType::float32, {2}));
  const Model model = Model::load(graph, {.state_prefix = "left."});
  const auto run = [&] { model.run({}, in_session); };

  EXPECT_THAT(run, fails_with<InputError>("variable 'left.h' is not set"));
  session.set("left.h", floats({1, 2, 3}));
  EXPECT_THAT(run, fails_with<InputError>("variable 'left.h': expected float32[2]"));
  session.set("left.h", int_vector({1, 2}));
  EXPECT_THAT(run, fails_with<InputError>("but the session has int64[2]"));
}

TEST_F(VariablesTest, AGraphMayNotContradictItself) {
  const auto load = [&] { Model::load(graph); };

  graph.output("y", read(graph, "h"));
  graph.assign("h", graph.constant(int_vector({1})));
  EXPECT_THAT(load, fails_with<ModelError>("'h' is read as float32, but assigned int64"));

  graph.assign("h", graph.constant(floats({1})));
  EXPECT_THAT(load, fails_with<ModelError>("'h' is assigned twice"));
}

TEST_F(VariablesTest, StateTurnsAnInputIntoAVariable) {
  const auto h = graph.input("h", DataType::float32, {1});
  graph.output("next", graph.apply("Add", {h, graph.constant(floats({1}))}));

  const Model model = Model::load(graph, {.state = {{"h", "next"}}});
  EXPECT_EQ(model.run({}).size(), 0);
  EXPECT_THAT(values_of<float>(model.run({}, {.outputs = {"next"}}).at("next")), ElementsAre(2));
  EXPECT_THAT([&] { Model::load(graph, {.state = "auto"}); },
              fails_with<InputError>("finds no input"));
}

}  // namespace
}  // namespace headrace::testing
