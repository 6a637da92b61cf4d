#include <set>
#include <thread>

#include "models.h"
#include "platform/machine.h"

namespace headrace::testing {
namespace {

using ::testing::ElementsAre;

TEST(LogicalStreams, BranchesSpreadOverAsManyAsAreAskedFor) {
  const std::string expected = bits_of(Model::load(chains(4, 3), {.streams = 1}).run(rows(50)));

  for (const int streams : {1, 2, 4, 100}) {
    for (const int threads : {1, 2, 8}) {
      const Model model = Model::load(chains(4, 3), {.threads = threads, .streams = streams});
      EXPECT_EQ(model.stream_count(), std::min(streams, 4));

      for (int call = 0; call < 20; ++call) {
        ASSERT_EQ(bits_of(model.run(rows(50))), expected);
      }
    }
  }
}

TEST(LogicalStreams, ByDefaultOnlyBranchesThatPayMove) {
  EXPECT_EQ(Model::load(chains(2, 400)).stream_count(), std::min(2, available_threads()));
  EXPECT_EQ(Model::load(chains(2, 400), {.threads = 1}).stream_count(), 1);
  EXPECT_EQ(Model::load(chains(2, 2)).stream_count(), 1);
  EXPECT_EQ(Model::load(transformer_layer()).stream_count(), 1);
  EXPECT_EQ(Model::load(chains(1, 100), {.streams = 4}).stream_count(), 1);
}

TEST(LogicalStreams, NodesCanNameTheirs) {
  const GraphBuilder graph = chains(3, 1, /*names_streams=*/true);
  EXPECT_EQ(Model::load(graph).stream_count(), 3);
  EXPECT_EQ(Model::load(graph, {.optimize = false}).stream_count(), 3);
  EXPECT_EQ(Model::load(graph, {.streams = 2}).stream_count(), 2);
}

TEST(LogicalStreams, WrongCountsGiveBothNumbers) {
  EXPECT_THAT([] { Model::load(chains(2, 1), {.streams = 0}); },
              fails_with<InputError>("at least 1, but is 0"));

  const Model model = Model::load(chains(3, 1), {.streams = 3});
  EXPECT_THAT([&] { model.run(rows(1), {.streams = std::vector<Stream>(2)}); },
              fails_with<InputError>("uses 3 streams, but the list has 2"));
}

TEST(LogicalStreams, EachWaitsForTheWorkOnTheCallersStream) {
  const Model model = Model::load(chains(2, 3), {.streams = 2});
  const std::string expected = bits_of(model.run(rows(3)));
  const std::vector<Stream> streams(2);

  Blocker blocker(streams[1]);
  EXPECT_THROW(model.run(rows(3), {.timeout = 20ms, .streams = streams}), DeadlineExceeded);
  EXPECT_EQ(bits_of(model.run(rows(3))), expected);

  const Future future = model.submit(rows(3), {.streams = streams});
  const Future later = model.submit(rows(3), {.stream = streams[1]});
  EXPECT_THROW(future.result(20ms), Timeout);

  blocker.stop();
  later.result(patience);
  EXPECT_EQ(bits_of(future.result(0s)), expected);
}

TEST(LogicalStreams, ListsInAnyOrderNeverDeadlock) {
  const Model model = Model::load(chains(2, 3), {.streams = 2});
  const std::string expected = bits_of(model.run(rows(3)));
  const std::vector<Stream> streams(2);

  std::vector<Future> futures;
  futures.reserve(100);
  for (std::size_t call = 0; call < 100; ++call) {
    futures.push_back(
        model.submit(rows(3), {.streams = {streams[call % 2], streams[call / 2 % 2]}}));
  }
  for (const Future& future : futures) {
    EXPECT_EQ(bits_of(future.result(patience)), expected);
  }
}

TEST(LogicalStreams, AFailureOnAnotherStreamNamesItsNode) {
  const Model model = Model::load(lookup());
  const std::string expected = bits_of(model.run(lookup_of(1)));

  for (int round = 0; round < 100; ++round) {
    ASSERT_THAT([&] { model.run(lookup_of(5)); }, fails_with<InputError>("node 'find' (Gather)"));
    ASSERT_EQ(bits_of(model.run(lookup_of(1))), expected);
  }
}

TEST(LogicalStreams, ADeadlineStopsLoopsOnAllOfThem) {
  for (const int threads : {1, 2}) {
    const Engine engine(two_loops(), {.threads = threads});
    std::vector<CallOutput> outputs(2);

    Interruption interruption(deadline_after(20ms));
    EXPECT_THROW(engine.run(trips(endless), outputs, {&interruption}), DeadlineExceeded);

    engine.run(trips(5), outputs);
    EXPECT_THAT(values_of<float>(outputs[1].tensor), ElementsAre(5));
  }
}

TEST(LogicalStreams, OneThreadIsOneThread) {
  const Engine engine(two_loops(), {.threads = 1});
  std::vector<CallOutput> outputs(2);

  std::set<std::thread::id> threads;
  Watcher watcher([&](const KernelEvent&) { threads.insert(std::this_thread::get_id()); });

  engine.run(trips(2000), outputs, {.observer = &watcher});
  EXPECT_THAT(threads, ElementsAre(std::this_thread::get_id()));
}

TEST(LogicalStreams, ManyCallersShareAModel) {
  const Model model = Model::load(chains(4, 4), {.streams = 4});
  const Model serial = Model::load(chains(4, 4), {.streams = 1});

  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (unsigned seed = 0; seed < 6; ++seed) {
    threads.emplace_back([&, seed] {
      for (const std::int64_t count : {1, 900, 7, 0, 2000, 33}) {
        EXPECT_EQ(bits_of(model.run(rows(count, seed))), bits_of(serial.run(rows(count, seed))));
      }
    });
  }
}

}  // namespace
}  // namespace headrace::testing
