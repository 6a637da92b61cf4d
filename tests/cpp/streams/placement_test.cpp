#include "late_device.h"
#include "models.h"

namespace headrace::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::Key;
using ::testing::Not;

struct PlacementTest : ::testing::Test {
  void load(std::vector<NodeSource> nodes, std::size_t rank = 2) {
    ModelSource source = source_of({{"x", rank}}, std::move(nodes));
    source.graph.constants = {{"weights", random_floats({32, 32})}};
    on_host.emplace(source, LoadOptions());
    on_device.emplace(source, LoadOptions(), late_registries(), device);
  }

  static std::string run(const Engine& engine, const Tensor& x) {
    std::array<CallOutput, 1> outputs;
    engine.run({&x, 1}, outputs);
    return fingerprint(outputs[0].tensor);
  }

  /// Of a warm call, whose result must be the CPU's.
  std::size_t count_transfers(const Tensor& x) {
    run(*on_device, x);
    const std::size_t before = device.transfer_count();
    EXPECT_EQ(run(*on_device, x), run(*on_host, x));
    return device.transfer_count() - before;
  }

  LateDevice device;
  std::optional<Engine> on_host;
  std::optional<Engine> on_device;
};

TEST_F(PlacementTest, WeightsAndIntermediatesStayOnTheDevice) {
  load({{.type = "MatMul", .inputs = {"x", "weights"}, .outputs = {"a"}},
        {.type = "Softmax", .inputs = {"a"}, .outputs = {"b"}},
        {.type = "MatMul", .inputs = {"b", "weights"}, .outputs = {"y"}}});
  EXPECT_EQ(count_transfers(random_floats({5, 32})), 2);
}

TEST_F(PlacementTest, ShapeArithmeticStaysOnTheHost) {
  ModelSource source =
      source_of({{"x", 2}}, {{.type = "Tanh", .inputs = {"x"}, .outputs = {"a"}},
                             {.type = "Shape", .inputs = {"a"}, .outputs = {"s"}},
                             {.type = "Abs", .inputs = {"s"}, .outputs = {"t"}},
                             {.type = "Reshape", .inputs = {"a", "t"}, .outputs = {"y"}}});
  const Engine engine(source, {.optimize = false}, late_registries(), device);

  const Summary::Counts& shape_stage = engine.summary().stages.at(1).kernels;
  EXPECT_THAT(shape_stage, Contains(Key("pointwise")));
  EXPECT_THAT(shape_stage, Not(Contains(Key("upload"))));
  EXPECT_THAT(shape_stage, Not(Contains(Key("download"))));
}

TEST_F(PlacementTest, AnOperatorThatTheDeviceLacksRunsOnTheHost) {
  load({{.type = "Softmax", .inputs = {"x"}, .outputs = {"a"}},
        {.type = "MaxPool",
         .inputs = {"a"},
         .outputs = {"b"},
         .attributes = {{"kernel_shape", Ints{2}}}},
        {.type = "Softmax", .inputs = {"b"}, .outputs = {"y"}}},
       3);
  EXPECT_EQ(count_transfers(random_floats({2, 3, 9})), 4);
}

TEST_F(PlacementTest, AStalledDeviceHoldsNeitherTheCallNorItsMemory) {
  load({{.type = "MatMul", .inputs = {"x", "weights"}, .outputs = {"y"}}});
  const Tensor x = random_floats({1, 32});
  std::array outputs = {CallOutput{.tensor = Tensor::from(std::vector<float>(32), {1, 32})}};

  device.stall(true);
  for (int call = 0; call < 2; ++call) {
    Interruption interruption(deadline_after(20ms));
    EXPECT_THROW(on_device->run({&x, 1}, outputs, {&interruption}), DeadlineExceeded);
  }

  device.stall(false);
  const Tensor larger = random_floats({300, 32});
  EXPECT_EQ(run(*on_device, larger), run(*on_host, larger));
  EXPECT_THAT(values_of<float>(outputs[0].tensor), Each(0));
}

TEST_F(PlacementTest, AFailureOnTheDeviceReachesTheCaller) {
  ModelSource source =
      source_of({{"x", 1}}, {{.type = "Gather", .inputs = {"x", "i"}, .outputs = {"y"}}});
  source.graph.inputs.push_back({"i", DataType::int64, std::vector<Dimension>(1)});
  const Engine engine(source, {}, late_registries(), device);

  const auto look_up = [&](std::int64_t index) {
    std::array<CallOutput, 1> outputs;
    engine.run(std::array{Tensor::from<float>({3, 4}, {2}), int_vector({index})}, outputs);
    return values_of<float>(outputs[0].tensor).at(0);
  };
  EXPECT_THROW(look_up(9), InputError);
  EXPECT_EQ(look_up(1), 4);
}

}  // namespace
}  // namespace headrace::testing
