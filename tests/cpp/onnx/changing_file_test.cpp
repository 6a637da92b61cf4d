#include "api/devices/builtins.h"
#include "onnx/storage.h"
#include "onnx/tensor_reader.h"
#include "protos.h"

namespace headrace::onnx {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t weight_bytes = 1 << 20;

std::string large_tensor(char filling) {
  return tensor_header(DataType::uint8, {weight_bytes}) +
         blob(9, std::string(weight_bytes, filling));
}

using OnnxChangingFile = FolderTest;

TEST_F(OnnxChangingFile, OneThatShrinksIsAnError) {
  const fs::path path = write("tensor.pb", large_tensor('a'));
  Storage storage(path, MessageKind::tensor);

  fs::resize_file(path, weight_bytes / 2);
  EXPECT_THAT([&] { read_tensor_message(storage.bytes(), storage); }, fails_with("truncated"));
}

TEST_F(OnnxChangingFile, AlsoWhileThreadsReadAndHashIt) {
  const fs::path path = write("tensor.pb", large_tensor('a'));
  Storage storage(path, MessageKind::tensor);
  storage.begin_checksum();
  const LoadThreads threads = lend_threads(4);

  fs::resize_file(path, weight_bytes / 2);
  EXPECT_THAT([&] { read_tensor_message(storage.bytes(), storage); }, fails_with("truncated"));
}

TEST_F(OnnxChangingFile, SoIsADataFileThatShrinks) {
  const fs::path data = write("data", std::string(weight_bytes, 'a'));
  Storage storage(write("tensor.pb", ""), MessageKind::tensor);
  const Extent extent = storage.external("data", 0, weight_bytes);

  fs::resize_file(data, 10);
  std::vector<std::byte> elements(weight_bytes);
  EXPECT_THAT([&] { storage.copy(extent, elements.data()); }, fails_with("truncated"));
}

TEST_F(OnnxChangingFile, SoIsOneThatIsWrittenAgainAtTheSameSize) {
  const fs::path path = write("tensor.pb", large_tensor('a'));
  fs::last_write_time(path, fs::last_write_time(path) - std::chrono::seconds(1));
  Storage storage(path, MessageKind::tensor);

  write("tensor.pb", large_tensor('b'));
  EXPECT_THAT([&] { storage.close(); }, fails_with("changed while it was being loaded"));
}

TEST_F(OnnxChangingFile, OneThatIsReplacedLoadsAsItWas) {
  const fs::path path = write("tensor.pb", large_tensor('a'));
  Storage storage(path, MessageKind::tensor);

  fs::rename(write("next.pb", large_tensor('b')), path);
  EXPECT_TRUE(bytes_of(read_tensor_message(storage.bytes(), storage)) ==
              std::string(weight_bytes, 'a'));
  storage.close();
}

}  // namespace
}  // namespace headrace::onnx
