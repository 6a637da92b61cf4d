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

TEST_F(OnnxExternalData, TakesContentsFromMemoryInPlaceOfAFile) {
  const std::string_view contents = "abcdefghij";
  const std::map<std::string, std::span<const std::byte>> given = {
      {"data", std::as_bytes(std::span(contents))}};
  const auto read = [&](const auto& origin) {
    const ModelSource source = read_model(origin, nullptr, {.external_data = &given});
    return bytes_of(source.graph.constants.at(0).second);
  };

  write("data", "0123456789");
  const std::string model = model_with_data_in("data", entry("offset", "6"));
  EXPECT_EQ(read(write("model.onnx", model)), "ghij");
  EXPECT_EQ(read(std::as_bytes(std::span(model))), "ghij");

  const std::string beyond = model_with_data_in("data", entry("offset", "7"));
  EXPECT_THAT([&] { read(std::as_bytes(std::span(beyond))); }, fails_with("which has only 10"));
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

/// A cache with a store that its repositories share.
class OnnxSharedCache : public FolderTest {
 protected:
  /// The file lies in the repository's own blobs if `shard` is empty.
  fs::path download(const std::string& name, const std::string& shard, const std::string& bytes) {
    const fs::path own = folder / "models--a--b/blobs" / name;
    fs::create_directories(own.parent_path());
    fs::remove(own);

    if (shard.empty()) {
      write(own.lexically_relative(folder), bytes);
    } else {
      write("blobs/" + shard + "/" + name, bytes);
      fs::create_symlink("../../blobs/" + shard + "/" + name, own);
    }
    return link(name, "../../../blobs/" + name);
  }

  fs::path link(const std::string& name, const fs::path& target) {
    fs::path path = folder / "models--a--b/snapshots/main/onnx" / name;
    fs::create_directories(path.parent_path());
    fs::remove(path);
    fs::create_symlink(target, path);
    return path;
  }
};

TEST_F(OnnxSharedCache, EitherFileMayLieInTheStore) {
  for (const std::string model_shard : {"", "1f"}) {
    for (const std::string data_shard : {"", "1f", "e2"}) {
      download("data", data_shard, "0123");
      EXPECT_EQ(load(download("model", model_shard, model_with_data_in("data"))), "0123");
    }
  }
}

TEST_F(OnnxSharedCache, RefusesWhatLeadsElsewhere) {
  for (const std::string shard : {"", "1f"}) {
    const fs::path model = download("model", shard, model_with_data_in("data"));

    for (const std::string secret : {"token", "blobs/secret", "blobs/other/secret",
                                     "models--c--d/blobs/secret", "elsewhere/blobs/e2/secret"}) {
      link("data", write(secret, "0123"));
      EXPECT_THAT([&] { load(model); }, fails_with("lies outside")) << secret;

      download("data", "", "");
      fs::remove(folder / "models--a--b/blobs/data");
      fs::create_symlink(folder / secret, folder / "models--a--b/blobs/data");
      EXPECT_THAT([&] { load(model); }, fails_with("lies outside")) << secret;
    }

    write("blobs/e2/secret", "0123");
    const std::string climbing = model_with_data_in("../../../../blobs/e2/secret");
    EXPECT_THAT([&] { load(download("model", shard, climbing)); }, fails_with("lies outside"));
  }
}

TEST_F(OnnxSharedCache, AModelFromOutsideCannotReadTheStore) {
  const fs::path model = write("unpacked/model.onnx", model_with_data_in("data"));
  fs::create_symlink(write("blobs/e2/secret", "0123"), folder / "unpacked/data");
  EXPECT_THAT([&] { load(model); }, fails_with("lies outside"));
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
