#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <protozero/pbf_writer.hpp>
#include <span>
#include <string>
#include <vector>

#include "headrace/error.h"
#include "onnx/reader.h"

// Messages for the tests, which join fields with `+`. The numbers are taken from onnx.proto, not
// from the reader's schema, so that they check it.

namespace headrace::onnx {

inline std::string integer(std::uint32_t number, std::int64_t value) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_int64(number, value);
  return bytes;
}

inline std::string real(std::uint32_t number, float value) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_float(number, value);
  return bytes;
}

inline std::string blob(std::uint32_t number, const std::string& value) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_bytes(number, value);
  return bytes;
}

inline std::string packed(std::uint32_t number, const std::vector<std::int64_t>& values) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_packed_int64(number, values.begin(), values.end());
  return bytes;
}

template <class T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// The start of a `TensorProto` named "w".
inline std::string tensor_header(DataType dtype, const std::vector<std::int64_t>& shape) {
  return packed(1, shape) + integer(2, static_cast<std::int64_t>(dtype)) + blob(8, "w");
}

inline std::string model_of_graph(const std::string& graph) {
  return integer(1, 10) + blob(7, graph) + blob(8, integer(2, 21));
}

inline std::string model_of_tensor(const std::string& tensor) {
  return model_of_graph(blob(5, tensor));
}

inline ModelSource parse(const std::string& model) {
  return read_model(std::as_bytes(std::span(model)));
}

inline std::string bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()),
          tensor.element_count() * size_of(tensor.dtype())};
}

inline auto fails_with(const std::string& words) {
  return ::testing::ThrowsMessage<ModelError>(::testing::HasSubstr(words));
}

/// A test with a folder of its own.
class FolderTest : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string name = ::testing::TempDir() + "headrace-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder = name;
  }

  void TearDown() override { std::filesystem::remove_all(folder); }

  std::filesystem::path write(const std::string& name, const std::string& bytes) {
    std::filesystem::path path = folder / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  std::filesystem::path folder;
};

}  // namespace headrace::onnx
