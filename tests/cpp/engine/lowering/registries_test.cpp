#include "graphs.h"
#include "ops/registrar.h"
#include "primitives/movement.h"
#include "primitives/normalize.h"
#include "runtime/executor.h"

namespace headrace::testing {
namespace {

using ::testing::ElementsAre;

/// Writes its parameter's axis, so that a test can tell that it was this kernel that ran.
class FillKernel {
 public:
  FillKernel(const SoftmaxParameters& parameters, const Operands& operands)
      : value_(static_cast<float>(parameters.axis)), count_(operands.output().element_count()) {}

  void launch(const Launch& launch) const { std::fill_n(launch.output<float>(), count_, value_); }

 private:
  float value_;
  std::int64_t count_;
};

struct RegistriesTest : ::testing::Test {
  std::vector<float> run_softmax(int opset = 21) const {
    ModelSource source =
        source_of({{"x", 2}}, {{.type = "Softmax", .inputs = {"x"}, .outputs = {"y"}}});
    source.opsets[""] = opset;

    const auto graph = import_graph(source, registries.operators);
    const LoadedProgram loaded(lower(GraphPart::whole(*graph), cpu_target(registries)),
                               cpu::device());

    std::array<CallOutput, 1> outputs;
    Executor(loaded).run(std::array{Tensor::from<float>({3, 3}, {1, 2})}, outputs);
    return values_of<float>(outputs[0].tensor);
  }

  static void pass_through(Conversion& node, Emitter& /*emit*/) { node.set_output(node.input(0)); }

  Registries registries = builtin_registries();
};

TEST_F(RegistriesTest, ADevicesOwnConverterComesFirst) {
  registries.converters["elsewhere"].add("", "Softmax", 1, &pass_through);
  EXPECT_THAT(run_softmax(), ElementsAre(0.5, 0.5));

  registries.converters["cpu"].add("", "Softmax", 1, &pass_through);
  EXPECT_THAT(run_softmax(), ElementsAre(3, 3));
}

TEST_F(RegistriesTest, AConverterServesFromItsOpsetOn) {
  registries.converters["cpu"].add("", "Softmax", 15, &pass_through);
  EXPECT_THAT(run_softmax(14), ElementsAre(0.5, 0.5));
  EXPECT_THAT(run_softmax(15), ElementsAre(3, 3));
  EXPECT_THAT(run_softmax(20), ElementsAre(3, 3));
}

TEST_F(RegistriesTest, KernelsComeFromTheRegistry) {
  registries.kernels.add<FillKernel>("cpu", softmax_primitive);
  EXPECT_THAT(run_softmax(), ElementsAre(-1, -1));

  registries.kernels = {};
  EXPECT_THAT([&] { run_softmax(); }, fails_with<UnsupportedError>("'cpu' has no"));
}

}  // namespace
}  // namespace headrace::testing
