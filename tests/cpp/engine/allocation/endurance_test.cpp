// What a server needs: many calls, some of them failing, and memory that does not creep.

#include <atomic>
#include <thread>

#include "allocation/allocation_hooks.h"
#include "base/elements.h"
#include "base/sanitizer.h"
#include "graphs.h"

namespace headrace::testing {
namespace {

constexpr int caller_count = 8;

struct Example {
  TensorMap inputs;
  std::string expected;
};

/// It fails late in the call if `row` is out of range.
GraphBuilder graph_that_can_fail() {
  GraphBuilder graph;
  const auto x = graph.input("x", DataType::float32, {"batch", "length", 32});
  const auto row = graph.input("row", DataType::int64, {1});

  const auto product = graph.apply("MatMul", {x, graph.constant(random_floats({32, 48}))});
  const auto sum =
      graph.apply("Add", {graph.apply("Softmax", {product}), graph.apply("Tanh", {product})});
  graph.output("y", graph.apply("Gather", {sum, row}, {{"axis", 1}}));
  return graph;
}

std::vector<Example> make_examples() {
  const Model reference = Model::load(graph_that_can_fail(), {.threads = 1});
  std::vector<Example> examples;

  for (std::int64_t batch = 1; batch <= 8; ++batch) {
    for (std::int64_t length = 1; length <= 40; ++length) {
      TensorMap inputs = {{"x", random_floats({batch, length, 32})},
                          {"row", int_vector({length / 2})}};
      std::string expected = fingerprint(reference.run(inputs).at("y"));
      examples.push_back({std::move(inputs), std::move(expected)});
    }
  }
  return examples;
}

bool is_right(const TensorMap& results, const Example& example) {
  return fingerprint(results.at("y")) == example.expected;
}

/// Makes one call in one of several ways, and returns whether it ended as it may.
bool try_call(const Model& model, const Example& example, const Stream& stream, unsigned way) {
  try {
    if (way == 0) {
      model.run({{"x", example.inputs.at("x")}, {"row", int_vector({1000})}});
      return false;
    }
    if (way == 1) {
      return is_right(model.run(example.inputs, {.timeout = Seconds(5e-6)}), example);
    }
    if (way == 2) {
      const Future future = model.submit(example.inputs, {.stream = stream});
      future.cancel();
      return is_right(future.result(), example);
    }
    return is_right(model.run(example.inputs), example);
  } catch (const InputError&) {
    return way == 0;
  } catch (const Cancelled&) {
    return way == 1 || way == 2;
  }
}

int count_wrong_calls(const Model& model, const std::vector<Example>& examples, int calls) {
  std::atomic<int> wrong = 0;
  std::vector<std::thread> callers;

  callers.reserve(caller_count);
  for (int caller = 0; caller < caller_count; ++caller) {
    callers.emplace_back([&, caller] {
      std::mt19937 random(calls + caller);
      const Stream stream;
      for (int call = 0; call < calls / caller_count; ++call) {
        const Example& example = examples[random() % examples.size()];
        wrong += try_call(model, example, stream, random() % 12) ? 0 : 1;
      }
    });
  }
  std::ranges::for_each(callers, &std::thread::join);
  return wrong;
}

/// Executors that a burst of callers left behind retire, and workers let go of their tasks.
std::int64_t memory_at_rest(const Model& model, const Example& example) {
  for (int call = 0; call < 200; ++call) {
    model.run(example.inputs);
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  return bytes_held();
}

TEST(Endurance, ManyCallsFromManyThreadsAreRightAndKeepNoMemory) {
  const Model model = Model::load(graph_that_can_fail(), {.streams = 2});
  const std::vector<Example> examples = make_examples();

  for (const Example& example : examples) {
    model.run(example.inputs);
  }
  ASSERT_EQ(count_wrong_calls(model, examples, 2000), 0);
  const std::int64_t before = memory_at_rest(model, examples[0]);

  // Half a megabyte allows for another arena, and is five bytes a call.
  ASSERT_EQ(count_wrong_calls(model, examples, has_address_sanitizer ? 5000 : 100'000), 0);
  EXPECT_LT(memory_at_rest(model, examples[0]) - before, 512 << 10);
}

TEST(Endurance, MemoryComesBackAfterAHugeCall) {
  // The rewrites would compute only the row that is read, and need no such memory.
  const Model model = Model::load(graph_that_can_fail(), {.optimize = false});
  const TensorMap small = {{"x", random_floats({1, 4, 32})}, {"row", int_vector({0})}};
  const Tensor huge(DataType::float32, {50, 4000, 32}, {0, 0, 1}, small.at("x").data());

  model.run(small);
  const std::int64_t before = bytes_held();
  model.run({{"x", huge}, {"row", int_vector({0})}});
  ASSERT_GT(bytes_held() - before, 60 << 20);

  for (int call = 0; call < 100; ++call) {
    model.run(small);
  }
  EXPECT_LT(bytes_held() - before, 1 << 20);
}

}  // namespace
}  // namespace headrace::testing
