#include "protos.h"

namespace headrace::onnx {
namespace {

namespace fs = std::filesystem;

std::string entry(const std::string& key, const std::string& value) {
  return blob(13, blob(1, key) + blob(2, value));
}

/// A model whose one tensor is four bytes of the file at `location`.
std::string model_with_data_in(const std::string& location, const std::string& entries = "") {
  return model_of_tensor(tensor_header(DataType::uint8, {4}) + entry("location", location) +
                         entries + integer(14, 1));
}

std::string load(const fs::path& path) {
  return bytes_of(read_model(path).graph.constants.at(0).second);
}

using OnnxExternalData = FolderTest;

TEST_F(OnnxExternalData, ReadsARangeOfAFile) {
  write("my weights/données.bin", "0123456789");
  const auto read = [&](const std::string& entries) {
    return load(write("model.onnx", model_with_data_in("my weights/données.bin", entries)));
  };

  EXPECT_EQ(read(""), "0123");
  EXPECT_EQ(read(entry("offset", "6")), "6789");
  EXPECT_EQ(read(entry("offset", "3") + entry("length", "4")), "3456");
}

TEST_F(OnnxExternalData, RefusesARangeOutsideTheFile) {
  write("data", "0123456789");
  const auto read = [&](const std::string& entries) {
    return [this, entries] { load(write("model.onnx", model_with_data_in("data", entries))); };
  };

  EXPECT_THAT(read(entry("offset", "7")), fails_with("which has only 10"));
  EXPECT_THAT(read(entry("offset", "18446744073709551615")), fails_with("which has only 10"));
  EXPECT_THAT(read(entry("offset", "-1")), fails_with("not a count of bytes"));
  EXPECT_THAT(read(entry("length", "5")), fails_with("takes 4 bytes, but the data has 5"));
}

TEST_F(OnnxExternalData, RefusesAFileOutsideTheFolder) {
  const fs::path outside = write("model-other/data", "0123");
  write("model/model.onnx", "");
  fs::create_symlink(outside, folder / "model/link");
  fs::create_directory_symlink(outside.parent_path(), folder / "model/linked");

  for (const std::string location :
       {"../model-other/data", outside.c_str(), "link", "linked/data"}) {
    EXPECT_THAT([&] { load(write("model/model.onnx", model_with_data_in(location))); },
                fails_with("lies outside the model's folder"))
        << location;
  }
}

TEST_F(OnnxExternalData, FollowsTheLinksOfHuggingFacesCache) {
  write("blobs/1f", model_with_data_in("model.onnx_data"));
  write("blobs/2e", "0123");
  const fs::path snapshot = folder / "snapshots/main/onnx";
  fs::create_directories(snapshot);
  fs::create_symlink("../../../blobs/1f", snapshot / "model.onnx");
  fs::create_symlink("../../../blobs/2e", snapshot / "model.onnx_data");

  EXPECT_EQ(load(snapshot / "model.onnx"), "0123");
}

TEST_F(OnnxExternalData, NamesWhatIsWrongWithTheFile) {
  const fs::path model = write("model.onnx", model_with_data_in("data"));
  EXPECT_THAT([&] { load(model); }, fails_with("data': there is no such file"));

  write("data", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 4\n");
  EXPECT_THAT([&] { load(model); }, fails_with("'data' is a Git LFS pointer"));
}

TEST_F(OnnxExternalData, NeedsAPath) {
  EXPECT_THAT([] { parse(model_with_data_in("data")); }, fails_with("load the model by its path"));
}

}  // namespace
}  // namespace headrace::onnx
