#include "graphs.h"
#include "runtime/plans/loaded_program.h"

namespace headrace::testing {
namespace {

struct PlanCacheTest : ::testing::Test {
  static Program lower_softmax() {
    const ModelSource source =
        source_of({{"x", 2}}, {{.type = "Softmax", .inputs = {"x"}, .outputs = {"y"}}});
    return lower(GraphPart::whole(*import_graph(source, builtin_registries().operators)),
                 cpu_target());
  }

  PlanKey key_of(const Tensor& input, bool is_requested = true) const {
    PlanKey key;
    write_plan_key(loaded.program(), std::array{input}, std::array{CallOutput{is_requested}}, key);
    return key;
  }

  static Tensor rows(std::int64_t count) { return random_floats({count, 4}); }

  std::shared_ptr<const ShapePlan> plan_for(std::int64_t count) const {
    return loaded.plan(key_of(rows(count)), std::array{rows(count)}, std::array{CallOutput()});
  }

  LoadedProgram loaded{lower_softmax(), cpu::device()};
};

TEST_F(PlanCacheTest, TheKeyHasShapesStridesAndRequestsButNoAddresses) {
  const Tensor square = rows(4);
  EXPECT_EQ(key_of(square), key_of(rows(4)));
  EXPECT_NE(key_of(square), key_of(random_floats({2, 8})));
  EXPECT_NE(key_of(square), key_of({DataType::float32, {4, 4}, {1, 4}, square.data()}));
  EXPECT_NE(key_of(square), key_of(square, /*is_requested=*/false));
  EXPECT_EQ(key_of(rows(1)), key_of({DataType::float32, {1, 4}, {77, 1}, square.data()}));
}

TEST_F(PlanCacheTest, DropsTheLeastRecentlyUsedToStayWithinItsBytes) {
  const std::size_t limit = 3 * plan_for(1)->held_bytes();
  PlanCache cache(limit);

  for (std::int64_t count = 1; count <= 50; ++count) {
    cache.insert(plan_for(count));
    ASSERT_NE(cache.find(key_of(rows(1))), nullptr);
    ASSERT_LE(cache.held_bytes(), limit);
  }
  EXPECT_EQ(cache.find(key_of(rows(50))), plan_for(50));
  EXPECT_EQ(cache.find(key_of(rows(2))), nullptr);
}

}  // namespace
}  // namespace headrace::testing
