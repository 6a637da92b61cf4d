#include "runtime/memory/shared_weights.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "base/memory.h"
#include "graphs.h"

namespace headrace::testing {
namespace {

/// Several of the pieces that threads compare.
constexpr std::size_t bytes = 1 << 18;

Buffer filled(int value, std::size_t size = bytes) {
  Buffer buffer = Buffer::owning(allocate_heap(size), size);
  std::fill_n(buffer.address, size, static_cast<std::byte>(value));
  return buffer;
}

/// `y = x * weights`, and then `last`.
GraphBuilder layer(const Tensor& weights, const std::string& last) {
  GraphBuilder graph;
  const auto x = graph.input("x", DataType::float32, {"rows", 64});
  graph.output("y", graph.apply(last, {graph.apply("MatMul", {x, graph.constant(weights)})}));
  return graph;
}

std::vector<float> result_of(const Model& model) {
  return values_of<float>(model.run({{"x", random_floats({3, 64})}}).at("y"));
}

TEST(SharedWeights, EqualBuffersLieInOnePlaceUntilTheLastIsGone) {
  Buffer original = filled(1);
  Buffer twin = filled(1);
  const std::weak_ptr<void> original_memory = original.owner;
  const std::weak_ptr<void> twin_memory = twin.owner;

  Buffer first = share_weights(std::move(original));
  Buffer second = share_weights(std::move(twin));
  EXPECT_EQ(first.address, second.address);
  EXPECT_TRUE(twin_memory.expired());

  first = {};
  EXPECT_FALSE(original_memory.expired());
  second = {};
  EXPECT_TRUE(original_memory.expired());
  EXPECT_EQ(shared_weight_count(), 0);
}

TEST(SharedWeights, OneByteAnywhereOrAnotherSizeKeepsThemApart) {
  const Buffer original = share_weights(filled(1));
  EXPECT_NE(share_weights(filled(1, bytes - 4)).address, original.address);

  for (const std::size_t position : {std::size_t{0}, std::size_t{1001}, bytes / 2, bytes - 1}) {
    const auto altered = [&] {
      Buffer buffer = filled(1);
      buffer.address[position] = std::byte{2};
      return share_weights(std::move(buffer));
    };

    const Buffer other = altered();
    EXPECT_NE(other.address, original.address);
    EXPECT_EQ(altered().address, other.address);
  }
}

TEST(SharedWeights, DifferentGraphsShareAPackedMatrixAndOutliveEachOther) {
  const Tensor weights = random_floats({64, 64});
  std::optional first = Model::load(layer(weights, "Relu"));
  std::optional second = Model::load(layer(weights, "Tanh"));
  EXPECT_EQ(shared_weight_count(), 1);

  const std::vector<float> before = result_of(*second);
  first.reset();
  EXPECT_EQ(result_of(*second), before);

  weights.values<float>()[100] += 1;
  EXPECT_NE(result_of(Model::load(layer(weights, "Tanh"))), before);

  second.reset();
  EXPECT_EQ(shared_weight_count(), 0);
}

TEST(SharedWeights, ANestedProgramSharesToo) {
  const Tensor weights = random_floats({64, 64});

  // What follows a NonZero is a program of its own.
  GraphBuilder graph;
  const auto x = graph.input("x", DataType::float32, {"rows", 64});
  const auto chosen = graph.apply("NonZero", {graph.input("flags", DataType::float32, {"rows"})});
  graph.output(
      "y", graph.apply("MatMul", {graph.apply("Gather", {x, chosen}), graph.constant(weights)}));

  const Model nested = Model::load(graph);
  EXPECT_EQ(shared_weight_count(), 1);
  const Model plain = Model::load(layer(weights, "Relu"));
  EXPECT_EQ(shared_weight_count(), 1);
}

TEST(SharedWeights, ThreadsThatComeAtOnceEndUpWithOneCopy) {
  for (int round = 0; round < 100; ++round) {
    std::array<Buffer, 4> buffers;
    {
      std::vector<std::jthread> threads;
      threads.reserve(buffers.size());
      for (Buffer& buffer : buffers) {
        threads.emplace_back([&] { buffer = share_weights(filled(round)); });
      }
    }
    ASSERT_THAT(buffers, ::testing::Each(::testing::Field(&Buffer::address, buffers[0].address)));
    ASSERT_EQ(shared_weight_count(), 1);
  }
}

TEST(SharedWeights, AChildFindsItsParentsWeightsWhileAnotherThreadUsesTheTable) {
  const Buffer parents = share_weights(filled(1));

  // AddressSanitizer may leave a child with the allocator's lock held. So the other
  // thread takes the table's lock without allocating, and has started before the first fork.
  std::atomic<bool> is_busy = false;
  const std::jthread busy([&](const std::stop_token& token) {
    while (!token.stop_requested()) {
      is_busy = shared_weight_count() > 0;
    }
  });
  while (!is_busy) {
    std::this_thread::yield();
  }

  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      _exit(share_weights(filled(1)).address == parents.address ? 0 : 1);
    }

    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace headrace::testing
