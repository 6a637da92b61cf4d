#include <numeric>

#include "protos.h"

namespace headrace::onnx {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Tensor parse_tensor(const std::string& tensor) {
  return parse(model_of_tensor(tensor)).graph.constants.at(0).second;
}

TEST(OnnxTensor, ReadsRawData) {
  const std::string data = raw<float>({1, 2, 3, 4, 5, 6});
  const Tensor tensor = parse_tensor(tensor_header(DataType::float32, {2, 3}) + blob(9, data));

  EXPECT_EQ(tensor.dtype(), DataType::float32);
  EXPECT_EQ(tensor.shape(), (Shape{2, 3}));
  EXPECT_EQ(bytes_of(tensor), data);
}

TEST(OnnxTensor, JoinsPackedAndUnpackedFieldsInAnyOrder) {
  const Tensor tensor = parse_tensor(real(4, 1) + integer(1, 2) + blob(4, raw<float>({2, 3})) +
                                     integer(1, 2) + real(4, 4) + integer(2, 1));

  EXPECT_EQ(tensor.shape(), (Shape{2, 2}));
  EXPECT_EQ(bytes_of(tensor), raw<float>({1, 2, 3, 4}));
}

TEST(OnnxTensor, ReadsEachTypeFromItsTypedField) {
  const auto read = [](DataType dtype, const std::string& fields) {
    return bytes_of(parse_tensor(tensor_header(dtype, {2}) + fields));
  };

  EXPECT_EQ(read(DataType::int8, packed(5, {-128, 127})), raw<std::int8_t>({-128, 127}));
  EXPECT_EQ(read(DataType::uint8, packed(5, {0, 255})), raw<std::uint8_t>({0, 255}));
  EXPECT_EQ(read(DataType::int16, packed(5, {-300, 300})), raw<std::int16_t>({-300, 300}));
  EXPECT_EQ(read(DataType::uint16, packed(5, {1, 65535})), raw<std::uint16_t>({1, 65535}));
  EXPECT_EQ(read(DataType::int32, integer(5, -1) + integer(5, 7)), raw<std::int32_t>({-1, 7}));
  EXPECT_EQ(read(DataType::int64, packed(7, {INT64_MIN, 1})), raw<std::int64_t>({INT64_MIN, 1}));
  EXPECT_EQ(read(DataType::uint32, packed(11, {1, UINT32_MAX})),
            raw<std::uint32_t>({1, UINT32_MAX}));
  EXPECT_EQ(read(DataType::uint64, packed(11, {1, -1})), raw<std::uint64_t>({1, UINT64_MAX}));
  EXPECT_EQ(read(DataType::float64, blob(10, raw<double>({0.1, -2}))), raw<double>({0.1, -2}));

  for (const DataType dtype : {DataType::float16, DataType::bfloat16}) {
    EXPECT_EQ(read(dtype, packed(5, {0x3c00, 0xc000})), raw<std::uint16_t>({0x3c00, 0xc000}));
  }
}

TEST(OnnxTensor, NormalizesBooleans) {
  const std::string header = tensor_header(DataType::boolean, {3});
  const std::string expected = raw<std::uint8_t>({0, 1, 1});

  EXPECT_EQ(bytes_of(parse_tensor(header + blob(9, raw<std::uint8_t>({0, 1, 200})))), expected);
  EXPECT_EQ(bytes_of(parse_tensor(header + packed(5, {0, 1, 256}))), expected);
}

TEST(OnnxTensor, ReadsScalarsAndEmptyTensors) {
  EXPECT_EQ(parse_tensor(tensor_header(DataType::float32, {}) + real(4, 5)).shape(), Shape());
  EXPECT_EQ(parse_tensor(tensor_header(DataType::int64, {3, 0})).shape(), (Shape{3, 0}));
}

TEST(OnnxTensor, RefusesDataThatDoesNotFillTheShape) {
  const std::string header = tensor_header(DataType::float32, {2});

  EXPECT_THAT([&] { parse_tensor(header + blob(9, "abc")); },
              fails_with("initializer 'w': float32[2] takes 8 bytes, but the data has 3"));
  EXPECT_THAT([&] { parse_tensor(header + real(4, 1)); }, fails_with("the data has 1"));
  EXPECT_THAT([&] { parse_tensor(header + packed(7, {1, 2})); }, fails_with("the data has 0"));
  EXPECT_THAT([&] { parse_tensor(header + blob(4, "123456789")); },
              fails_with("ends inside a number"));
}

TEST(OnnxTensor, RefusesImpossibleShapesWithoutAllocating) {
  const auto read = [](const std::vector<std::int64_t>& shape) {
    return [shape] { parse_tensor(tensor_header(DataType::float32, shape)); };
  };

  EXPECT_THAT(read({-1}), fails_with("negative"));
  EXPECT_THAT(read({1LL << 32, 1LL << 32}), fails_with("too large"));
  EXPECT_THAT(read({1LL << 44}), fails_with("the data has 0"));
}

TEST(OnnxTensor, ListsATypeThatIsNotSupportedOnce) {
  const std::string complex = blob(5, integer(2, 14) + blob(8, "phases"));
  const ModelSource model = parse(model_of_graph(complex + complex + complex));

  EXPECT_TRUE(model.graph.constants.empty());
  EXPECT_THAT(model.unsupported,
              ElementsAre("the element type complex64 (initializer 'phases' and 2 more)"));
}

TEST(OnnxTensor, ListsARankThatIsTooHigh) {
  const std::vector<std::int64_t> shape(max_rank + 1, 1);
  const ModelSource model = parse(model_of_tensor(tensor_header(DataType::float32, shape)));

  EXPECT_THAT(model.unsupported, ElementsAre(HasSubstr("axes")));
}

using OnnxTensorFile = FolderTest;

TEST_F(OnnxTensorFile, OutlivesItsFileWhateverItsSize) {
  std::vector<std::int32_t> values(1'500'001);
  std::ranges::iota(values, 0);
  const std::string header = tensor_header(DataType::int32, {std::ssize(values)});

  const NamedTensor result = read_tensor(write("input.pb", header + blob(9, raw(values))));
  write("input.pb", "");

  EXPECT_EQ(result.name, "w");
  EXPECT_TRUE(bytes_of(result.tensor) == raw(values));
}

TEST_F(OnnxTensorFile, SaysWhenItIsNotATensor) {
  EXPECT_THAT([&] { read_tensor(write("input.pb", "")); },
              fails_with("input.pb' is not an ONNX tensor: it is empty"));
}

}  // namespace
}  // namespace headrace::onnx
