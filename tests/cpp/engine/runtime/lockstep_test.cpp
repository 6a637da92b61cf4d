#include "api/engine.h"
#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/matmul.h"
#include "cpu/unpacked/unpacked_matmul.h"
#include "graphs.h"

namespace headrace::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

/// The rows of each launch so far.
std::vector<std::int64_t> launched_rows;

template <class Kernel>
class Counting : public Kernel {
 public:
  Counting(const MatMulParameters& parameters, const Operands& operands)
      : Kernel(parameters, operands), rows_(operands.output().shape[0]) {}

  void launch(const Launch& launch) const {
    launched_rows.push_back(rows_);
    Kernel::launch(launch);
  }

 private:
  std::int64_t rows_;
};

/// Multiplies so many rows in each call by `right`, which is "weights" or the input "w".
std::vector<std::int64_t> launches_for(const Ints& rows, const std::string& right) {
  Registries registries = builtin_registries();
  registries.kernels.add<Counting<cpu::MatMulKernel<cpu::FloatGemmFormat>>>("cpu",
                                                                            matmul_primitive);
  registries.kernels.add<Counting<cpu::UnpackedMatMulKernel>>("cpu", unpacked_matmul_primitive);

  ModelSource source = source_of({{"x", 2}, {"w", 2}},
                                 {{.type = "MatMul", .inputs = {"x", right}, .outputs = {"y"}}});
  source.graph.constants.emplace_back("weights", random_floats({8, 5}));
  const Model model = model_of(std::make_shared<const Engine>(
      std::move(source), LoadOptions{.threads = 1}, registries, cpu::device()));

  std::vector<TensorMap> calls;
  for (const std::int64_t count : rows) {
    calls.push_back({{"x", random_floats({count, 8})}, {"w", random_floats({8, 5})}});
  }

  launched_rows.clear();
  model.run_many(calls);
  return launched_rows;
}

TEST(Lockstep, CallsOfAnySizesShareOneProduct) {
  EXPECT_THAT(launches_for({1, 7, 1, 3}, "weights"), ElementsAre(12));
}

TEST(Lockstep, ManyCallsGoInEqualGroups) {
  EXPECT_THAT(launches_for(Ints(40, 1), "weights"), ElementsAre(20, 20));
}

TEST(Lockstep, ACallWithManyRowsMultipliesAlone) {
  EXPECT_THAT(launches_for({2, 100, 3}, "weights"), UnorderedElementsAre(5, 100));
}

TEST(Lockstep, CallsThatBringTheirOwnMatrixShareNothing) {
  EXPECT_THAT(launches_for({1, 2}, "w"), ElementsAre(1, 2));
}

}  // namespace
}  // namespace headrace::testing
