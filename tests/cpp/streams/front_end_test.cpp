// The parts of the public API that front ends are built on.

#include <thread>

#include "models.h"

namespace headrace::testing {
namespace {

/// "twice" and "negated" of "x". It also counts its calls in the variable "calls".
Model load_two_outputs() {
  GraphBuilder graph;
  const auto x = graph.input("x", DataType::int64, {"length"});
  graph.output("twice", graph.apply("Add", {x, x}));
  graph.output("negated", graph.apply("Neg", {x}));

  const auto calls = graph.variable("calls", DataType::int64, {1});
  graph.assign("calls", graph.apply("Add", {calls, graph.constant(int_vector({1}))}));

  Model model = Model::load(graph);
  model.session().set("calls", int_vector({0}));
  return model;
}

Model load_two_loops() {
  return model_of(std::make_shared<const Engine>(two_loops(), LoadOptions()));
}

TensorMap endless_trips() {
  const std::vector<Tensor> inputs = trips(endless);
  return {{"x", inputs[0]}, {"trips", inputs[1]}};
}

template <class Action>
std::optional<ErrorCode> code_thrown_by(const Action& action) {
  try {
    action();
    return std::nullopt;
  } catch (const std::exception& error) {
    return code_of(error);
  }
}

TEST(BoundCall, ComputesWhatIsRequestedIntoItsBuffer) {
  const Model model = load_two_outputs();
  const Tensor buffer = Tensor::empty(DataType::int64, {2});
  const std::size_t negated = model.output_index("negated");

  BoundCall call(model);
  call.set_input(model.input_index("x"), int_vector({3, 4}));
  call.request(negated);
  call.set_buffer(negated, buffer);
  call.run();

  EXPECT_EQ(call.result(model.output_index("twice")), nullptr);
  EXPECT_EQ(call.result(negated)->data(), buffer.data());
  EXPECT_EQ(read_integers(buffer), (std::vector<std::int64_t>{-3, -4}));
}

TEST(BoundCall, RefusesMisuse) {
  const Model model = load_two_outputs();
  BoundCall call(model);
  EXPECT_THROW(call.set_input(model.accepted_inputs().size(), int_vector({1})), InputError);
  EXPECT_THROW(call.request(model.accepted_outputs().size()), InputError);

  call.set_input(0, int_vector({1}));
  call.run({.stream = Stream()});
  EXPECT_EQ(read_integers(*call.result(0)).at(0), 2);
  EXPECT_THROW(call.run(), InputError);
}

TEST(StopToken, StopsAPlainCall) {
  std::stop_source source;
  const std::jthread stopper([&] {
    std::this_thread::sleep_for(20ms);
    source.request_stop();
  });

  const RunOptions options{.timeout = patience, .stop_token = source.get_token()};
  EXPECT_EQ(code_thrown_by([&] { load_two_loops().run(endless_trips(), options); }),
            ErrorCode::cancelled);
}

TEST(StopToken, StopsRunningAndQueuedCalls) {
  const Model model = load_two_loops();
  std::stop_source source;
  const RunOptions options{.timeout = patience, .stop_token = source.get_token()};
  const std::array futures = {model.submit(endless_trips(), options),
                              model.submit(endless_trips(), options)};

  source.request_stop();
  for (const Future& future : futures) {
    EXPECT_EQ(code_thrown_by([&] { future.result(); }), ErrorCode::cancelled);
  }
}

TEST(StopToken, LeavesVariablesAsTheyWere) {
  const Model model = load_two_outputs();
  const TensorMap inputs = {{"x", int_vector({1})}};
  std::stop_source source;
  const RunOptions options{.stop_token = source.get_token()};

  model.run(inputs, options);
  source.request_stop();
  EXPECT_THROW(model.run(inputs, options), Cancelled);
  EXPECT_THROW(model.submit(inputs, options).result(), Cancelled);
  EXPECT_EQ(read_integers(model.session().get("calls")).at(0), 1);
}

TEST(PollScope, StopsACallButOnlyEndsAWait) {
  const Model model = load_two_loops();
  const Future future = model.submit(endless_trips(), {.stream = Stream()});
  {
    const PollScope polling([] { return true; });
    EXPECT_EQ(code_thrown_by([&] { model.run(endless_trips(), {.timeout = patience}); }),
              ErrorCode::cancelled);
    EXPECT_THROW(future.wait(patience), Cancelled);
  }

  EXPECT_THROW(future.wait(100ms), Timeout);
  EXPECT_FALSE(future.peek().has_value());
  EXPECT_TRUE(future.cancel());
  future.wait(patience);
}

TEST(PeekedFuture, LeavesItsErrorToTheStream) {
  const Stream stream;
  const Future future = load_two_outputs().submit({}, {.stream = stream});
  while (!future.done()) {
    std::this_thread::yield();
  }

  EXPECT_THROW(future.peek(), InputError);
  EXPECT_THROW(stream.synchronize(patience), InputError);
}

TEST(ErrorCodes, TellTheFaultsOfAFileApart) {
  const std::string_view text = "<html>Not found</html>";
  EXPECT_EQ(code_thrown_by([] { Model::load("absent.onnx"); }), ErrorCode::no_such_file);
  EXPECT_EQ(code_thrown_by([&] { Model::load(std::as_bytes(std::span(text))); }),
            ErrorCode::not_onnx);

  EXPECT_EQ(code_of(ModelError("is not an ONNX model")), ErrorCode::model_error);
  EXPECT_EQ(code_of(DeadlineExceeded("")), ErrorCode::deadline_exceeded);
  EXPECT_EQ(code_of(std::bad_alloc()), ErrorCode::out_of_memory);
  EXPECT_EQ(code_of(std::logic_error("")), ErrorCode::failure);
}

}  // namespace
}  // namespace headrace::testing
