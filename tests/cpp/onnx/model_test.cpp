#include <random>

#include "protos.h"

namespace headrace::onnx {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Optional;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;
using namespace std::string_literals;

std::string value_info(const std::string& name, const std::string& tensor_type) {
  return blob(1, name) + blob(2, blob(1, tensor_type));
}

std::string attribute(const std::string& name, std::int64_t type, const std::string& value) {
  return blob(5, blob(1, name) + value + integer(20, type));
}

std::string sample_model() {
  const std::string weight = tensor_header(DataType::float32, {1}) + real(4, 2);
  const std::string shape =
      blob(1, blob(2, "batch")) + blob(1, integer(1, 3)) + blob(1, integer(1, -1)) + blob(1, "");
  const std::string node =
      blob(1, "x") + blob(1, "") + blob(1, "w") + blob(2, "y") + blob(3, "first") +
      blob(4, "Thing") + blob(7, "ai.onnx") + attribute("real", 1, real(2, 0.5)) +
      attribute("integer", 2, integer(3, -1)) + attribute("zero", 2, "") +
      attribute("text", 3, blob(4, "edge")) + attribute("tensor", 4, blob(5, weight)) +
      attribute("body", 5, blob(6, blob(1, blob(4, "Inner")))) +
      attribute("reals", 6, real(7, 1) + real(7, 2)) + attribute("integers", 7, packed(8, {1, 0})) +
      attribute("none", 7, "") + attribute("texts", 8, blob(9, "a") + blob(9, "b"));
  const std::string graph =
      blob(1, node) + blob(11, value_info("x", integer(1, 1) + blob(2, shape))) +
      blob(11, value_info("w", integer(1, 1))) + blob(5, weight) + blob(12, blob(1, "y"));

  return integer(1, 10) + blob(7, graph) + blob(14, blob(1, "author") + blob(2, "nobody")) +
         blob(8, blob(1, "ai.onnx") + integer(2, 17));
}

TEST(OnnxModel, ReadsOperatorSetsAndMetadata) {
  const ModelSource model = parse(sample_model());

  EXPECT_THAT(model.opsets, ElementsAre(Pair("", 17)));
  EXPECT_THAT(model.metadata, ElementsAre(Pair("author", "nobody")));
  EXPECT_TRUE(model.unsupported.empty());
}

TEST(OnnxModel, ReadsInputsAndOutputs) {
  const GraphSource graph = parse(sample_model()).graph;

  ASSERT_EQ(graph.inputs.size(), 1) << "an input with an initializer is a constant";
  EXPECT_EQ(graph.inputs[0].name, "x");
  EXPECT_EQ(graph.inputs[0].dtype, DataType::float32);
  EXPECT_THAT(graph.inputs[0].shape,
              Optional(ElementsAre(Dimension("batch"), Dimension(3), Dimension(), Dimension())));

  ASSERT_EQ(graph.outputs.size(), 1);
  EXPECT_EQ(graph.outputs[0].dtype, DataType::undefined);
  EXPECT_FALSE(graph.outputs[0].shape);
}

TEST(OnnxModel, ReadsNodes) {
  const NodeSource node = parse(sample_model()).graph.nodes.at(0);

  EXPECT_EQ(node.name, "first");
  EXPECT_EQ(node.domain, "");
  EXPECT_EQ(node.type, "Thing");
  EXPECT_THAT(node.inputs, ElementsAre("x", "", "w"));
  EXPECT_THAT(node.outputs, ElementsAre("y"));

  ASSERT_EQ(node.subgraphs.size(), 1);
  EXPECT_EQ(node.subgraphs[0].name, "body");
  EXPECT_EQ(node.subgraphs[0].nodes.at(0).type, "Inner");
}

TEST(OnnxModel, ReadsAttributes) {
  const Attributes attributes = parse(sample_model()).graph.nodes.at(0).attributes;

  EXPECT_EQ(std::get<float>(attributes.at("real")), 0.5);
  EXPECT_EQ(std::get<std::int64_t>(attributes.at("integer")), -1);
  EXPECT_EQ(std::get<std::int64_t>(attributes.at("zero")), 0);
  EXPECT_EQ(std::get<std::string>(attributes.at("text")), "edge");
  EXPECT_EQ(bytes_of(std::get<Tensor>(attributes.at("tensor"))), raw<float>({2}));
  EXPECT_THAT(std::get<std::vector<float>>(attributes.at("reals")), ElementsAre(1, 2));
  EXPECT_THAT(std::get<std::vector<std::int64_t>>(attributes.at("integers")), ElementsAre(1, 0));
  EXPECT_THAT(std::get<std::vector<std::int64_t>>(attributes.at("none")), ElementsAre());
  EXPECT_THAT(std::get<std::vector<std::string>>(attributes.at("texts")), ElementsAre("a", "b"));
}

TEST(OnnxModel, ListsAllThatASourceCannotHold) {
  const std::string graph = blob(11, blob(1, "list") + blob(2, blob(4, ""))) +
                            blob(11, blob(1, "maybe") + blob(2, blob(9, ""))) +
                            blob(12, value_info("phase", integer(1, 14))) +
                            blob(11, blob(1, "sparse") + blob(2, blob(8, ""))) +
                            blob(1, blob(4, "Mine") + blob(7, "local"));
  const ModelSource model =
      parse(model_of_graph(graph) + blob(25, blob(1, "Mine") + blob(10, "local")));

  ASSERT_EQ(model.graph.inputs.size(), 3);
  EXPECT_TRUE(model.graph.inputs[0].is_sequence);
  EXPECT_TRUE(model.graph.inputs[1].is_optional);
  EXPECT_TRUE(model.functions.contains({"local", "Mine"}));
  EXPECT_THAT(model.unsupported, UnorderedElementsAre("the element type complex64 (output 'phase')",
                                                      "sparse tensors (input 'sparse')"));
}

TEST(OnnxModel, LimitsNesting) {
  std::string graph;
  for (int depth = 0; depth < 1000; ++depth) {
    graph = blob(1, blob(4, "If") + attribute("then_branch", 5, blob(6, graph)));
  }
  EXPECT_THAT(parse(model_of_graph(graph)).unsupported, ElementsAre(HasSubstr("nested")));
}

TEST(OnnxModel, RefusesAWrongWireType) {
  EXPECT_THAT([] { parse(model_of_graph(integer(1, 5))); }, fails_with("wire type"));
}

TEST(OnnxModel, RefusesALengthThatWouldWrapAt32Bits) {
  const std::string graph_of_4_gigabytes = "\x3a\x80\x80\x80\x80\x10";
  EXPECT_THAT([&] { parse(integer(1, 10) + graph_of_4_gigabytes + blob(8, integer(2, 21))); },
              fails_with("4294967296 bytes"));
}

TEST(OnnxModel, RefusesEveryTruncation) {
  const std::string model = sample_model();
  for (std::size_t size = 3; size < model.size(); ++size) {
    EXPECT_THAT([&] { parse(model.substr(0, size)); }, fails_with("truncated")) << size;
  }
}

TEST(OnnxModel, AnswersDamageWithAModelErrorOrASource) {
  std::mt19937 random(1);
  int refusals = 0;

  for (int trial = 0; trial < 5000; ++trial) {
    std::string model = sample_model();
    model[random() % model.size()] = static_cast<char>(random());
    try {
      parse(model);
    } catch (const ModelError&) {
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 1000);
}

using OnnxFile = FolderTest;

TEST_F(OnnxFile, NamesTheUsualMistakes) {
  const std::map<std::string, std::string> mistakes = {
      {"empty", ""},
      {"Git LFS pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"},
      {"HTML page", "\n\n<!DOCTYPE html>\n<html lang=\"en\">"},
      {"zip archive, such as a PyTorch", "PK\3\4\0\0\10\10archive/data.pkl"s},
      {"pickle, such as a PyTorch", "\x80\2\x8a\n"},
      {"safetensors", "\x08\1\0\0\0\0\0\0{\"__metadata__\":{}}"s},
      {".ort", "\x14\0\0\0ORTM\0\0"s},
      {"is not an ONNX model (", "just some words"},
  };

  for (const auto& [words, bytes] : mistakes) {
    const std::filesystem::path path = write("model.onnx", bytes);
    EXPECT_THAT([&] { read_model(path); }, fails_with("model.onnx' is not an ONNX model"));
    EXPECT_THAT([&] { read_model(path); }, fails_with(words));
  }
}

TEST_F(OnnxFile, NamesAPathThatIsNoFile) {
  EXPECT_THAT([&] { read_model(folder / "absent.onnx"); }, fails_with("no such file"));
  EXPECT_THAT([&] { read_model(folder); }, fails_with("it is a folder"));
}

}  // namespace
}  // namespace headrace::onnx
