// Fails each allocation of a load and of a call in turn.

#include <thread>

#include "allocation/allocation_hooks.h"
#include "base/elements.h"
#include "base/sanitizer.h"
#include "graphs.h"

namespace headrace::testing {
namespace {

std::string fingerprint_of(const TensorMap& tensors) {
  std::string bytes;
  for (const auto& [name, tensor] : tensors) {
    bytes += fingerprint(tensor);
  }
  return bytes;
}

/// A worker lets go of a task only after its caller has seen the result.
bool settles_to(std::int64_t held) {
  for (int attempt = 0; attempt < 5000 && bytes_held() != held; ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return bytes_held() == held;
}

/// Each trial makes a subject with `prepare`, and then calls `act` on it with failing allocations.
/// That must give the right result or `OutOfMemory`, after which it must give the right result.
template <class Prepare, class Act>
void fail_each_allocation(const Prepare& prepare, const Act& act, bool persists) {
  const std::int64_t first = allocation_count();
  const std::string expected = fingerprint_of(act(prepare()));
  const std::int64_t count = allocation_count() - first;

  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const std::int64_t held = bytes_held();
  std::int64_t refusals = 0;

  // Under the sanitizer, trying them all would take minutes.
  const std::int64_t step = has_address_sanitizer && count > 1000 ? 7 : 1;

  for (std::int64_t successes = 0, has_failed = 1; has_failed != 0; successes += step) {
    {
      const auto subject = prepare();
      std::optional<TensorMap> results;
      try {
        const FailingAllocations failing(successes, persists);
        results = act(subject);
        has_failed = failing.has_failed() ? 1 : 0;
      } catch (const OutOfMemory&) {
        ++refusals;
      }
      ASSERT_TRUE(fingerprint_of(results ? *results : act(subject)) == expected) << successes;
    }
    ASSERT_TRUE(settles_to(held)) << "a leak after " << successes << " allocations";
  }
  EXPECT_GT(refusals, 3);
}

/// With two branches, weights large enough to be mapped, and a shape that depends on the data.
GraphBuilder branching_graph() {
  GraphBuilder graph;
  const auto x = graph.input("x", DataType::float32, {"batch", 64});
  const auto product = graph.apply("MatMul", {x, graph.constant(random_floats({64, 520}))});

  graph.output("y", graph.apply("Softmax", {graph.apply("Relu", {product})}));
  graph.output("z", graph.apply("Neg", {graph.apply("NonZero", {graph.apply("Relu", {x})})}));
  return graph;
}

class AllocationFailure : public ::testing::TestWithParam<bool> {
 protected:
  const GraphBuilder branching = branching_graph();
  const TensorMap inputs = {{"x", random_floats({70, 64})}};
};

INSTANTIATE_TEST_SUITE_P(OnceAndForGood, AllocationFailure, ::testing::Bool());

TEST(AllocationFailureForGood, OfALoadFromAFile) {
  const std::filesystem::path path = HEADRACE_EXAMPLE_MODEL;
  const LoadOptions options{.threads = 1};

  const auto load = [&](int /*subject*/) {
    Model::load(path, options);
    return TensorMap();
  };
  fail_each_allocation([] { return 0; }, load, /*persists=*/true);
}

TEST_P(AllocationFailure, OfALoadFromAGraph) {
  const LoadOptions options{.streams = 2, .memory_limit = 1 << 30};
  fail_each_allocation([] { return 0; },
                       [&](int /*subject*/) { return Model::load(branching, options).run(inputs); },
                       GetParam());
}

TEST_P(AllocationFailure, OfAFirstCall) {
  for (const LoadOptions& options : {LoadOptions{.threads = 1}, LoadOptions{.streams = 2},
                                     LoadOptions{.slicing = Slicing(16, 2)}}) {
    fail_each_allocation([&] { return Model::load(branching, options); },
                         [&](const Model& model) { return model.run(inputs); }, GetParam());
  }
}

TEST_P(AllocationFailure, OfAQueuedCall) {
  const RunOptions options{.out = {{"y", Tensor::empty(DataType::float32, {70, 520})}}};
  fail_each_allocation([&] { return Model::load(branching, {.streams = 2}); },
                       [&](const Model& model) { return model.submit(inputs, options).result(); },
                       GetParam());
}

TEST_P(AllocationFailure, LeavesASessionAsItWas) {
  GraphBuilder graph;
  const auto past = graph.variable("past", DataType::float32, {"length", 64});
  const auto x = graph.input("x", DataType::float32, {"batch", 64});
  const auto all = graph.apply("Concat", {past, x}, {{"axis", 0}});
  graph.assign("past", all);
  graph.output("y", graph.apply("Tanh", {all}));

  const auto prepare = [&] {
    Model model = Model::load(graph);
    model.session().set("past", random_floats({3, 64}));
    return model;
  };
  fail_each_allocation(prepare, [&](const Model& model) { return model.run(inputs); }, GetParam());
}

TEST_P(AllocationFailure, LeavesAllSessionsOfManyCallsAsTheyWere) {
  GraphBuilder graph;
  const auto past = graph.variable("past", DataType::float32, {"length", 64});
  const auto x = graph.input("x", DataType::float32, {"batch", 64});
  const auto product = graph.apply("MatMul", {x, graph.constant(random_floats({64, 64}))});
  const auto all = graph.apply("Concat", {past, product}, {{"axis", 0}});
  graph.assign("past", all);
  graph.output("y", graph.apply("Neg", {graph.apply("NonZero", {graph.apply("Relu", {all})})}));

  const Tensor start = random_floats({130, 64});
  const auto prepare = [&] {
    const Session first;
    first.set("past", start);
    return std::pair(Model::load(graph), RunManyOptions{.sessions = {first, first.copy()}});
  };

  const std::array<TensorMap, 2> calls = {TensorMap{{"x", random_floats({1, 64})}},
                                          TensorMap{{"x", random_floats({3, 64})}}};
  const auto run = [&](const auto& subject) {
    return std::move(subject.first.run_many(calls, subject.second).front());
  };
  fail_each_allocation(prepare, run, GetParam());
}

}  // namespace
}  // namespace headrace::testing
