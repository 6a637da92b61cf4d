#include <numeric>
#include <thread>

#include "api/sessions/session_data.h"
#include "models.h"

namespace headrace::testing {
namespace {

using ::testing::ElementsAre;

/// Adds 1 to "count", and appends the old count to "log".
Model load_counter() {
  GraphBuilder graph;
  const auto count = graph.variable("count", DataType::int64, {1});
  const auto log = graph.variable("log", DataType::int64, {"length"});

  graph.assign("count", graph.apply("Add", {count, graph.constant(int_vector({1}))}));
  graph.assign("log", graph.add_node("Concat", {log, count}, {{"axis", 0}}, {.stream = 1})[0]);
  return Model::load(graph);
}

Session new_session() {
  Session session;
  session.set("count", int_vector({0}));
  session.set("log", int_vector({}));
  return session;
}

void expect_calls(const Session& session, std::int64_t count) {
  Ints log(count);
  std::ranges::iota(log, 0);
  EXPECT_THAT(values_of<std::int64_t>(session.get("count")), ElementsAre(count));
  EXPECT_EQ(values_of<std::int64_t>(session.get("log")), log);
}

TEST(Sessions, CallsOnOneTakeTurnsAndOthersAreApart) {
  const Model model = load_counter();
  const Session shared = new_session();

  const auto work = [&] {
    const Session own = new_session();
    for (int call = 0; call < 200; ++call) {
      model.run({}, {.session = shared});
      model.run({}, {.session = own});
      EXPECT_TRUE(shared.copy().contains("log"));
    }
    expect_calls(own, 200);
  };

  {
    const std::array threads = {std::jthread(work), std::jthread(work), std::jthread(work)};
  }
  expect_calls(shared, 600);
}

TEST(Sessions, ManyAtOnceInAnyOrderBesideCopiesThatGoOn) {
  const Model model = load_counter();
  std::vector<Session> sessions;
  std::generate_n(std::back_inserter(sessions), 40, new_session);
  const std::vector<TensorMap> calls(sessions.size());

  const auto work = [&](const std::vector<Session>& order) {
    for (int call = 0; call < 80; ++call) {
      model.run_many(calls, {.sessions = order});

      const Session copy = order.front().copy();
      const std::int64_t count = values_of<std::int64_t>(copy.get("count")).front();
      model.run({}, {.session = copy});
      expect_calls(copy, count + 1);
    }
  };

  {
    const std::array threads = {
        std::jthread(work, sessions),
        std::jthread(work, std::vector(sessions.rbegin(), sessions.rend()))};
  }
  for (const Session& session : sessions) {
    expect_calls(session, 160);
  }
}

TEST(Sessions, ACallCountsExactlyIfItWasNotCancelled) {
  const Model model = load_counter();
  const Session session = new_session();
  std::int64_t completed = 0;

  for (int call = 0; call < 1000; ++call) {
    const Future future = model.submit({}, {.session = session});
    const auto until = Deadline::clock::now() + std::chrono::nanoseconds(call % 100 * 200);
    while (Deadline::clock::now() < until) {
    }

    if (future.cancel()) {
      EXPECT_THROW(future.result(patience), Cancelled);
    } else {
      future.result(patience);
      ++completed;
    }
  }
  expect_calls(session, completed);
}

TEST(Sessions, WaitingForATurnObeysTheDeadline) {
  const Session session = new_session();
  const auto turn = data_of(session).take_turn(VariableStore::Access::write);

  std::jthread([&] {
    EXPECT_THROW(load_counter().run({}, {.session = session, .timeout = 10ms}), DeadlineExceeded);

    // A model without variables does not ask for one.
    Model::load(chains(1, 1)).run(rows(1), {.session = session, .timeout = patience});
  }).join();
}

}  // namespace
}  // namespace headrace::testing
