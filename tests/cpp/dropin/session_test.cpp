#include "ort/session.h"

#include <gmock/gmock.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "ort/status.h"
#include "protos.h"

namespace headrace::ort {
namespace {

using onnx::blob;
using onnx::integer;
using ::testing::ElementsAre;

/// The graph's field for a float vector whose size is named "count".
std::string vector_named(std::uint32_t field, const std::string& name) {
  const std::string shape = blob(1, blob(2, "count") + blob(3, "DATA_FEATURE"));
  return blob(field, blob(1, name) + blob(2, blob(1, integer(1, 1) + blob(2, shape))));
}

/// y = x + w, where the two floats of `w` are in the file "w.bin".
std::string shifting_model() {
  const std::string add = blob(1, "x") + blob(1, "w") + blob(2, "y") + blob(4, "Add");
  const std::string weights = onnx::tensor_header(DataType::float32, {2}) +
                              blob(13, blob(1, "location") + blob(2, "w.bin")) + integer(14, 1);
  return onnx::model_of_graph(blob(1, add) + blob(5, weights) + vector_named(11, "x") +
                              vector_named(12, "y"));
}

std::string noise_model() {
  const std::string draw = blob(1, "x") + blob(2, "y") + blob(4, "RandomUniformLike");
  return onnx::model_of_graph(blob(1, draw) + vector_named(11, "x") + vector_named(12, "y"));
}

Session open_session(const SessionOptions& options, const std::string& model = shifting_model()) {
  return Session::load(std::as_bytes(std::span(model)), options);
}

std::vector<float> run_on_zeros(const Session& session, std::int64_t count = 2,
                                const RunOptions* options = nullptr) {
  const TensorMap results = session.model().run(
      {{"x", Tensor::from(std::vector<float>(count), {count})}}, session.call_options(options));
  const std::span values = results.at("y").values<const float>();
  return {values.begin(), values.end()};
}

template <class Action>
std::optional<StatusCode> status_after(const Action& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return status_of(error);
  }
  return std::nullopt;
}

SessionOptions with_weights(const std::vector<float>& weights = {1, 2}) {
  SessionOptions options;
  options.add_external_initializer("w", Tensor::from(weights, {std::ssize(weights)}));
  return options;
}

class OrtSession : public onnx::FolderTest {};

TEST_F(OrtSession, TakesWeightsFromEachSourceInItsTurn) {
  SessionOptions options;
  EXPECT_EQ(status_after([&] { open_session(options); }), StatusCode::fail);

  write("w.bin", onnx::raw<float>({1, 2}));
  add_entry(options.entries, "session.model_external_initializers_file_folder_path", folder);
  EXPECT_THAT(run_on_zeros(open_session(options)), ElementsAre(1, 2));

  const std::vector<float> contents = {3, 4};
  options.add_external_file("./w.bin", std::as_bytes(std::span(contents)));
  EXPECT_THAT(run_on_zeros(open_session(options)), ElementsAre(3, 4));

  options.add_external_initializer("w", Tensor::from<float>({5, 6}, {2}));
  EXPECT_THAT(run_on_zeros(open_session(options)), ElementsAre(5, 6));

  std::vector<float> spaced = {7, 0, 8};
  options.add_initializer("w", Tensor(DataType::float32, {2}, {2}, spaced.data()));
  const Session session = open_session(options);
  spaced.assign(3, 0);
  EXPECT_THAT(run_on_zeros(session), ElementsAre(7, 8));
}

TEST_F(OrtSession, RefusesInitializersThatDoNotFit) {
  EXPECT_EQ(status_after([] { open_session(with_weights({1, 2, 3})); }), StatusCode::fail);
  EXPECT_EQ(status_after([] { open_session(with_weights(), noise_model()); }), StatusCode::fail);

  SessionOptions options = with_weights();
  EXPECT_EQ(
      status_after([&] { options.add_external_initializer("w", Tensor::from<float>({1}, {})); }),
      StatusCode::invalid_argument);
  EXPECT_EQ(status_after([&] { options.add_initializer("v", Tensor::none()); }),
            StatusCode::invalid_argument);
}

TEST_F(OrtSession, TellsAMissingModelFromAMissingDataFile) {
  const auto load = [&] { Session::load(folder / "model.onnx", {}); };
  EXPECT_EQ(status_after(load), StatusCode::no_such_file);

  write("model.onnx", shifting_model());
  EXPECT_EQ(status_after(load), StatusCode::fail);
}

TEST_F(OrtSession, HoldsCallsToAnOverriddenSize) {
  SessionOptions options = with_weights();
  EXPECT_EQ(status_after([&] { run_on_zeros(open_session(options), 1); }), std::nullopt);
  EXPECT_EQ(status_after([&] { run_on_zeros(open_session(options), 3); }), StatusCode::fail);

  options.add_size_by_denotation("data_feature", 2);
  EXPECT_THAT(run_on_zeros(open_session(options)), ElementsAre(1, 2));
  EXPECT_EQ(status_after([&] { run_on_zeros(open_session(options), 1); }),
            StatusCode::invalid_argument);

  options.add_size_by_name("count", 1);
  EXPECT_EQ(status_after([&] { open_session(options); }), StatusCode::invalid_argument);
}

TEST_F(OrtSession, PassesOnItsThreads) {
  SessionOptions options = with_weights();
  const int available = open_session(options).model().summary().threads;

  options.intra_op_num_threads = -1;
  EXPECT_EQ(open_session(options).model().summary().threads, available);
  options.intra_op_num_threads = 1;
  EXPECT_EQ(open_session(options).model().summary().threads, 1);
}

TEST_F(OrtSession, RewritesAtEveryLevelButTheLowest) {
  const std::string twice =
      onnx::model_of_graph(blob(1, blob(1, "x") + blob(2, "t") + blob(4, "Sin")) +
                           blob(1, blob(1, "t") + blob(2, "y") + blob(4, "Cos")) +
                           vector_named(11, "x") + vector_named(12, "y"));
  const auto operators_at = [&](int level) {
    return open_session({.graph_optimization_level = level}, twice)
        .model()
        .summary()
        .rewritten_operators;
  };

  EXPECT_EQ(operators_at(1), operators_at(99));
  EXPECT_NE(operators_at(SessionOptions::no_optimization), operators_at(99));
}

TEST_F(OrtSession, RepeatsItsRandomNumbersWithASeed) {
  const auto numbers_of = [](const std::string& seed) {
    return run_on_zeros(open_session({.entries = {{"headrace.seed", seed}}}, noise_model()), 16);
  };

  EXPECT_EQ(numbers_of("1"), numbers_of("1"));
  EXPECT_NE(numbers_of("1"), numbers_of("2"));
}

TEST_F(OrtSession, RunsOnlyWhileTerminateIsNotSet) {
  const Session session = open_session(with_weights());
  RunOptions options;
  const std::stop_token under_way = session.call_options(&options).stop_token;

  options.set_terminate(true);
  EXPECT_EQ(status_after([&] { run_on_zeros(session, 2, &options); }), StatusCode::fail);

  options.set_terminate(false);
  EXPECT_TRUE(under_way.stop_requested());
  EXPECT_THAT(run_on_zeros(session, 2, &options), ElementsAre(1, 2));
}

TEST_F(OrtSession, KeepsAProfileUntilItCanBeWritten) {
  SessionOptions options = with_weights();
  options.enable_profiling = true;
  options.profile_file_prefix = folder / "later" / "profile";

  const Session session = open_session(options);
  const Session other = open_session(options);
  run_on_zeros(session);
  EXPECT_EQ(status_after([&] { session.end_profiling(); }), StatusCode::fail);

  std::filesystem::create_directory(folder / "later");
  const std::string name = session.end_profiling();
  EXPECT_NE(other.end_profiling(), name);
  EXPECT_EQ(session.call_options(nullptr).observer, nullptr);

  std::vector<std::string> names;
  for (const nlohmann::json& event : nlohmann::json::parse(std::ifstream(name))) {
    names.push_back(event.at("name"));
  }
  EXPECT_THAT(names, ElementsAre("session_initialization", "y_kernel_time", "model_run"));
}

}  // namespace
}  // namespace headrace::ort
