#include "graphs.h"

namespace headrace::testing {
namespace {

TEST(TensorMap, FindsEachOfManyNamesAndKeepsTheirOrder) {
  constexpr std::int64_t count = 200'000;
  const auto of_length = [](std::int64_t length) {
    return Tensor::view(DataType::uint8, {length}, nullptr);
  };

  TensorMap map;
  for (std::int64_t index = 0; index < count; ++index) {
    map.set(std::to_string(index), of_length(0));
    map.set(std::to_string(index), of_length(index));
  }

  const TensorMap copy = map;
  ASSERT_EQ(copy.size(), count);
  for (std::int64_t index = 0; index < count; ++index) {
    ASSERT_EQ(copy.at(std::to_string(index)).shape()[0], index);
    ASSERT_EQ((copy.begin() + index)->first, std::to_string(index));
  }
  EXPECT_FALSE(copy.contains("-1"));
}

TEST(TensorMap, CarriesTheInputsAndOutputsOfAWideModel) {
  constexpr int count = 2000;
  GraphBuilder graph;
  TensorMap inputs;

  for (int index = 0; index < count; ++index) {
    const std::string name = std::to_string(index);
    graph.output(std::to_string(-1 - index),
                 graph.apply("Neg", {graph.input(name, DataType::int32, {1})}));
    inputs.set(name, Tensor::from(std::vector{index}, {1}));
  }

  const Model model = Model::load(graph);
  for (const TensorMap& results : {model.run(inputs), model.submit(inputs).result()}) {
    for (int index = 0; index < count; ++index) {
      ASSERT_EQ(results.at(std::to_string(-1 - index)).values<int>()[0], -index);
    }
  }
}

}  // namespace
}  // namespace headrace::testing
