#include "graphs.h"

namespace headrace::testing {
namespace {

using ::testing::UnorderedElementsAre;

std::vector<AxisLink> links_of(const std::map<std::string, std::size_t>& ranks, NodeSource node) {
  node.outputs = {"y"};
  return import_graph(source_of(ranks, {node}), builtin_registries().operators)
      ->nodes()
      .back()
      .findings.axis_links;
}

TEST(AxisLinks, BroadcastingAlignsAtTheEnd) {
  EXPECT_THAT(links_of({{"a", 2}, {"b", 1}}, {.type = "Add", .inputs = {"a", "b"}}),
              UnorderedElementsAre(AxisLink{0, 0, 0}, AxisLink{0, 1, 1}, AxisLink{1, 0, 1}));
}

TEST(AxisLinks, MatMulMixesOnlyTheDepth) {
  EXPECT_THAT(links_of({{"a", 3}, {"b", 2}}, {.type = "MatMul", .inputs = {"a", "b"}}),
              UnorderedElementsAre(AxisLink{0, 0, 0}, AxisLink{0, 1, 1}, AxisLink{1, 1, 2}));
}

TEST(AxisLinks, SoftmaxMixesItsAxis) {
  EXPECT_THAT(
      links_of({{"a", 3}}, {.type = "Softmax", .inputs = {"a"}, .attributes = {{"axis", 1}}}),
      UnorderedElementsAre(AxisLink{0, 0, 0}, AxisLink{0, 2, 2}));
}

TEST(AxisLinks, FollowAxesThatMove) {
  EXPECT_THAT(links_of({{"a", 2}}, {.type = "Transpose", .inputs = {"a"}}),
              UnorderedElementsAre(AxisLink{0, 1, 0}, AxisLink{0, 0, 1}));
  EXPECT_THAT(
      links_of({{"a", 3}}, {.type = "Flatten", .inputs = {"a"}}),
      UnorderedElementsAre(AxisLink{0, 0, 0}, AxisLink{0, 1, 1, AxisLink::Kind::regrouped}));
  EXPECT_THAT(links_of({{"a", 2}}, {.type = "ReduceMean",
                                    .inputs = {"a"},
                                    .attributes = {{"axes", Ints{0}}, {"keepdims", 0}}}),
              UnorderedElementsAre(AxisLink{0, 1, 0}));
}

TEST(AxisLinks, GoOnAfterAxesThatAreMerged) {
  EXPECT_THAT(
      links_of({{"a", 3}}, {.type = "Flatten", .inputs = {"a"}, .attributes = {{"axis", 2}}}),
      UnorderedElementsAre(AxisLink{0, 0, 0, AxisLink::Kind::regrouped}, AxisLink{0, 2, 1}));
}

TEST(AxisLinks, AGatherPassesItsIndicesAndItsBlocks) {
  ModelSource source = source_of({{"a", 4}}, {{.type = "GatherND",
                                               .inputs = {"a", "i"},
                                               .outputs = {"y"},
                                               .attributes = {{"batch_dims", 1}}}});
  source.graph.inputs.push_back({"i", DataType::int64, std::vector<Dimension>{{}, {}, 2}});

  EXPECT_THAT(
      import_graph(source, builtin_registries().operators)->nodes().back().findings.axis_links,
      UnorderedElementsAre(AxisLink{0, 0, 0}, AxisLink{1, 0, 0}, AxisLink{1, 1, 1},
                           AxisLink{0, 3, 2}));
}

TEST(AxisLinks, AWindowPassesItsRowsWithAHalo) {
  const NodeSource pool{
      .type = "MaxPool", .inputs = {"a"}, .attributes = {{"kernel_shape", Ints{3, 3}}}};
  EXPECT_THAT(links_of({{"a", 4}}, pool),
              UnorderedElementsAre(AxisLink{0, 0, 0}, AxisLink{0, 1, 1},
                                   AxisLink{0, 2, 2, AxisLink::Kind::halo, 2}));
}

}  // namespace
}  // namespace headrace::testing
