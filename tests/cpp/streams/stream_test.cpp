#include <future>
#include <thread>

#include "models.h"

namespace headrace::testing {
namespace {

using ::testing::ElementsAre;

struct StreamTest : ::testing::Test {
  /// Queues `to = from + 1`.
  Future increment(const Tensor& from, const Tensor& to, const Stream& on) const {
    return adder.submit({{"x", from}}, {.out = {{"y", to}}, .stream = on});
  }

  static Model load_adder() {
    GraphBuilder graph;
    const auto x = graph.input("x", DataType::float32, {"rows", "columns"});
    graph.output("y", graph.apply("Add", {x, graph.constant(Tensor::from<float>({1}, {}))}));
    return Model::load(graph);
  }

  static Tensor number(float value) { return Tensor::from<float>({value}, {1, 1}); }

  const Model adder = load_adder();
  const Model finder = Model::load(lookup());
  const Stream stream;
  const Stream other;
};

TEST_F(StreamTest, WorkRunsInOrder) {
  const std::array buffers = {number(0), number(0)};
  for (std::size_t step = 0; step < 1000; ++step) {
    increment(buffers[step % 2], buffers[1 - step % 2], stream);
  }

  stream.synchronize(patience);
  EXPECT_THAT(values_of<float>(buffers[0]), ElementsAre(1000));
}

TEST_F(StreamTest, EventsOrderTwoStreams) {
  const std::array buffers = {number(0), number(0)};
  for (int round = 0; round < 300; ++round) {
    increment(buffers[0], buffers[1], stream);
    other.wait(stream.record());
    increment(buffers[1], buffers[0], other);
    stream.wait(other.record());
  }

  stream.synchronize(patience);
  EXPECT_THAT(values_of<float>(buffers[0]), ElementsAre(600));
}

TEST_F(StreamTest, BusyStreamsHoldUpNoOther) {
  const Blocker first((Stream()));
  const Blocker second((Stream()));
  const Blocker third((Stream()));

  const TensorMap results = increment(number(1), number(0), stream).result(patience);
  EXPECT_THAT(values_of<float>(results.at("y")), ElementsAre(2));
}

TEST_F(StreamTest, ATimeoutLeavesTheWorkRunning) {
  Blocker blocker(other);
  const Event event = other.record();
  stream.wait(event);
  const Future future = increment(number(1), number(0), stream);

  EXPECT_THROW(future.result(10ms), Timeout);
  EXPECT_THROW(stream.synchronize(10ms), Timeout);
  EXPECT_THROW(event.synchronize(0s), Timeout);
  EXPECT_FALSE(event.done() || future.done());

  blocker.stop();
  EXPECT_THAT(values_of<float>(future.result(patience).at("y")), ElementsAre(2));
  EXPECT_TRUE(event.done());
}

TEST_F(StreamTest, QueuedWorkEndsAtOnceWhenItIsCancelledOrLate) {
  Blocker blocker(stream);
  const Tensor untouched = number(7);
  const Future cancelled = increment(number(1), untouched, stream);
  const Future late = adder.submit({{"x", number(1)}}, {.timeout = 10ms, .stream = stream});

  EXPECT_TRUE(cancelled.cancel());
  EXPECT_THAT([&] { cancelled.result(0s); }, fails_with<Cancelled>("cancelled"));
  EXPECT_THROW(late.result(patience), DeadlineExceeded);
  EXPECT_FALSE(late.cancel());

  blocker.stop();
  stream.synchronize(patience);
  EXPECT_THAT(values_of<float>(untouched), ElementsAre(7));
}

TEST_F(StreamTest, AFailureReachesEachStreamThatWaitsOnce) {
  finder.submit(lookup_of(5), {.stream = stream});
  other.wait(stream.record());
  const Future later = increment(number(1), number(0), other);

  for (const Stream& waited : {stream, other}) {
    EXPECT_THAT([&] { waited.synchronize(patience); }, fails_with<InputError>("'find'"));
    waited.synchronize(patience);
  }
  EXPECT_THAT(values_of<float>(later.result(0s).at("y")), ElementsAre(2));
}

TEST_F(StreamTest, AFailureThatAFutureReportedIsNotReportedAgain) {
  EXPECT_THROW(finder.run(lookup_of(5), {.stream = stream}), InputError);
  stream.synchronize(patience);
}

TEST_F(StreamTest, WorkThatReadsAFailedCallsBufferFailsToo) {
  const auto empty = [] { return Tensor::empty(DataType::float32, {2, 32}); };
  const Tensor poisoned = empty();
  const Tensor derived = empty();

  finder.submit(lookup_of(5), {.out = {{"y", poisoned}}, .stream = stream});
  increment(poisoned, derived, stream);
  other.wait(stream.record());
  const Future reader = increment(derived, empty(), other);

  finder.submit(lookup_of(1), {.out = {{"y", poisoned}}, .stream = stream});
  const Future after_repair = increment(poisoned, empty(), stream);

  EXPECT_THAT([&] { reader.result(patience); }, fails_with<InputError>("'find'"));
  EXPECT_NO_THROW(after_repair.result(patience));
}

TEST_F(StreamTest, JustWhatIsWrittenAgainIsRepairedOnAnyStream) {
  const Tensor whole = Tensor::empty(DataType::float32, {2, 32});
  const Tensor top = Tensor::view(whole.values<float>().data(), {1, 32});
  const Tensor bottom = Tensor::view(whole.values<float>().data() + 32, {1, 32});
  const auto read = [&](const Tensor& x) { return adder.submit({{"x", x}}, {.stream = stream}); };

  for (int failure = 0; failure < 100; ++failure) {
    const Tensor buffer = failure == 50 ? whole : Tensor::empty(DataType::float32, {2, 32});
    finder.submit(lookup_of(5), {.out = {{"y", buffer}}, .stream = stream});
  }
  other.wait(stream.record());
  increment(random_floats({1, 32}), top, other);
  stream.wait(other.record());

  const Future repaired = read(top);
  const Future poisoned = read(bottom);
  EXPECT_NO_THROW(repaired.result(patience));
  EXPECT_THROW(poisoned.result(patience), InputError);
  EXPECT_THROW(stream.synchronize(patience), InputError);
}

TEST_F(StreamTest, WorkOutlivesItsModelStreamAndInputs) {
  const std::string expected = bits_of(Model::load(chains(2, 4)).run(rows(3)));
  Blocker blocker(stream);

  const Future future = [&] {
    const Stream brief;
    brief.wait(stream.record());
    return Model::load(chains(2, 4), {.streams = 2}).submit(rows(3), {.stream = brief});
  }();

  blocker.stop();
  EXPECT_EQ(bits_of(future.result(patience)), expected);
}

TEST_F(StreamTest, ACallbackRunsWhenTheCallEndsOrAtOnce) {
  Blocker blocker(stream);
  const Future future = increment(number(1), number(0), stream);

  const auto called = std::make_shared<std::promise<bool>>();
  future.on_done([called, future] { called->set_value(future.done()); });
  blocker.stop();
  EXPECT_TRUE(called->get_future().get());

  bool was_called = false;
  future.on_done([&] { was_called = true; });
  EXPECT_TRUE(was_called);
}

TEST_F(StreamTest, ManyThreadsSubmitWaitAndCancel) {
  const Model model = Model::load(chains(3, 6), {.streams = 3});
  const std::string expected = bits_of(model.run(rows(40)));
  const std::array shared = {stream, other};

  const auto work = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int round = 0; round < 100; ++round) {
      const Stream& chosen = shared[random() % 2];
      chosen.wait(shared[random() % 2].record());
      const Future future = model.submit(rows(40), {.stream = chosen});

      std::this_thread::sleep_for(std::chrono::microseconds(random() % 100));
      if (random() % 3 == 0 && future.cancel()) {
        EXPECT_THROW(future.result(patience), Cancelled);
      } else {
        EXPECT_EQ(bits_of(future.result(patience)), expected);
      }
    }
  };

  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (unsigned seed = 0; seed < 4; ++seed) {
    threads.emplace_back(work, seed);
  }
}

TEST_F(StreamTest, AStridedCopyTakesItsTurn) {
  const Tensor source = Tensor::from<float>({0, 0}, {1, 2});
  const Tensor out = Tensor::from<float>({0, 0}, {2});
  const AsStrided reverse(source, {2}, {-1}, 1);

  Blocker blocker(stream);
  increment(Tensor::from<float>({3, 4}, {1, 2}), source, stream);
  reverse.launch(source, out, {}, stream);
  EXPECT_THROW(reverse.launch(source, source, {}, stream), InputError);

  blocker.stop();
  stream.synchronize(patience);
  EXPECT_THAT(values_of<float>(out), ElementsAre(5, 4));
}

TEST_F(StreamTest, BadArgumentsAreNamed) {
  EXPECT_THAT([] { Stream("abacus"); }, fails_with<InputError>("'abacus'"));
  EXPECT_THAT([&] { stream.synchronize(-1s); }, fails_with<InputError>("timeout"));
}

}  // namespace
}  // namespace headrace::testing
