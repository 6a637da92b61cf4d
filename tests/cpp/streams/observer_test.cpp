// Streams as observers and stand-ins see them.

#include <atomic>
#include <thread>

#include "late_device.h"
#include "models.h"

namespace headrace::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

/// A fork to streams 1 and 2, a node without outputs on stream 3, and a join. None is supported.
GraphBuilder unknown_diamond() {
  GraphBuilder graph;
  const auto add = [&](const std::string& name, const std::vector<GraphBuilder::Value>& inputs,
                       std::size_t stream, std::size_t output_count = 1) {
    return graph.add_node("test.Unknown", inputs, {}, {name, output_count, stream});
  };

  const auto fork = add("fork", {graph.input("x", DataType::float32, {"rows", 32})}, 0)[0];
  const auto left = add("left", {fork}, 1)[0];
  const auto right = add("right", {fork}, 2)[0];
  add("sink", {left}, 3, 0);
  graph.output("y", add("join", {left, right}, 0)[0]);
  return graph;
}

TEST(MockedStreams, AStandInKeepsItsStreamAndItsDependencies) {
  const Model model = Model::load(unknown_diamond(), {.mock = true});

  for (int round = 0; round < 50; ++round) {
    std::map<std::string, std::size_t> streams;
    std::map<std::string, KernelEvent> events;
    const auto watcher = std::make_shared<Watcher>([&](const KernelEvent& event) {
      if (event.kernel == "stand_in") {
        streams[event.nodes.front().name] = event.stream;
        events[event.nodes.front().name] = event;
      }
    });
    model.run(rows(100), {.observer = watcher});

    ASSERT_THAT(streams, ElementsAre(Pair("fork", 0), Pair("join", 0), Pair("left", 1),
                                     Pair("right", 2), Pair("sink", 3)));
    for (const auto& [before, after] : {std::pair("fork", "left"),
                                        {"fork", "right"},
                                        {"left", "sink"},
                                        {"left", "join"},
                                        {"right", "join"}}) {
      ASSERT_LE(events[before].end, events[after].start) << before << " and " << after;
    }
  }
}

TEST(MockedStreams, AJoinWaitsForASlowBranchAndTheCallForASink) {
  std::atomic<bool> has_sunk = false;

  const auto sum_inputs = [&](const extension::Launch& launch) {
    if (launch.node().name == "left" || launch.node().name == "sink") {
      std::this_thread::sleep_for(5ms);
    }
    if (launch.output_count() == 0) {
      has_sunk = true;
      return;
    }

    float sum = 1;
    for (std::size_t index = 0; index < launch.input_count(); ++index) {
      sum += launch.input(index).values<const float>()[0];
    }
    std::ranges::fill(launch.output(0).values<float>(), sum);
  };

  const Model model = Model::load(unknown_diamond(), {.mock = Mock{.kernel = sum_inputs}});
  const TensorMap results = model.run({{"x", Tensor::from(std::vector<float>(32, 10), {1, 32})}});
  EXPECT_EQ(results.at("y").values<float>()[0], 25);
  EXPECT_TRUE(has_sunk);
}

TEST(MockedStreams, AStandInRunsOnTheHostBetweenADevicesKernels) {
  const ModelSource source =
      source_of({{"x", 2}}, {{.type = "Tanh", .inputs = {"x"}, .outputs = {"a"}},
                             {.type = "Unknown", .inputs = {"a"}, .outputs = {"b"}},
                             {.type = "Exp", .inputs = {"b"}, .outputs = {"y"}}});
  const LateDevice device;
  const Engine engine(source, {.mock = true}, late_registries(), device);

  std::array<CallOutput, 1> outputs;
  engine.run(std::array{random_floats({1, 2})}, outputs);
  EXPECT_THAT(values_of<float>(outputs[0].tensor), ElementsAre(1, 1));
  EXPECT_EQ(device.transfer_count(), 4);
}

TEST(Observer, NestedKernelsHaveTheirCallersStream) {
  const Engine engine(two_loops(), {});
  std::vector<CallOutput> outputs(2);

  std::map<std::size_t, int> additions;
  Watcher watcher([&](const KernelEvent& event) {
    if (event.operator_type == "Add") {
      EXPECT_EQ(event.depth, 1);
      ++additions[event.stream];
    }
    if (event.kernel == "loop") {
      EXPECT_LT(event.own_time, event.end - event.start);
    }
  });

  engine.run(trips(7), outputs, {.observer = &watcher});
  EXPECT_THAT(additions, ElementsAre(Pair(0, 7), Pair(1, 7)));
}

TEST(Observer, WhatItThrowsFailsTheCallOnAnyStream) {
  const Model model = Model::load(chains(2, 3), {.streams = 2});
  const std::string expected = bits_of(model.run(rows(3)));

  for (const std::size_t stream : {0, 1}) {
    const auto watcher = std::make_shared<Watcher>([&](const KernelEvent& event) {
      if (event.stream == stream && event.kernel == "matmul") {
        throw std::logic_error("enough");
      }
    });
    EXPECT_THROW(model.run(rows(3), {.observer = watcher}), std::logic_error);
    EXPECT_EQ(bits_of(model.run(rows(3))), expected);
  }
}

TEST(Profile, AddsUpManyCallersStreamsAndSlices) {
  const Model branching = Model::load(chains(2, 3), {.streams = 2});
  const Model sliced = Model::load(chains(1, 6), {.slicing = {2, 2}});
  const auto profile = std::make_shared<Profile>();

  {
    std::vector<std::jthread> threads;
    for (const Model* model : {&branching, &sliced}) {
      threads.emplace_back([=] { model->run(rows(10), {.observer = profile}); });
      threads.emplace_back(
          [=] { model->submit(rows(10), {.observer = profile}).result(patience); });
    }
  }

  const std::vector<Profile::Entry> operators = profile->operators();
  const auto products = std::ranges::find(operators, "MatMul", &Profile::Entry::name);
  ASSERT_NE(products, operators.end());
  EXPECT_EQ(products->flops, 4 * 6 * (2 * 10 * 32 * 32));
  EXPECT_EQ(products->launches, 2 * 6 + 2 * 6 * 5);
  EXPECT_EQ(profile->calls(), 4);
}

}  // namespace
}  // namespace headrace::testing
