#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "api/devices/builtins.h"
#include "protos.h"

namespace headrace::onnx {
namespace {

std::string hash_of(const std::string& bytes) {
  const XXH128_hash_t sum = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", sum.high64, sum.low64);
}

std::string noise(std::size_t size) {
  std::string bytes(size, 0);
  std::ranges::generate(bytes, std::minstd_rand(size));
  return bytes;
}

std::string initializer_of(const std::string& bytes) {
  return blob(5, tensor_header(DataType::uint8, {std::ssize(bytes)}) + blob(9, bytes));
}

using OnnxChecksum = FolderTest;

TEST_F(OnnxChecksum, CoversEachByteOnceWhateverIsCopiedOnTheWay) {
  const std::string large = noise(2'500'001);
  const std::string outside = noise(4);
  write("data", outside);

  const std::string external = tensor_header(DataType::uint8, {4}) +
                               blob(13, blob(1, "location") + blob(2, "data")) + integer(14, 1);
  const std::string description = blob(10, noise(300'000));
  const std::string model =
      model_of_graph(initializer_of(noise(7)) + description + blob(5, external) +
                     initializer_of(large) + initializer_of("") + description);

  Provenance provenance;
  const ModelSource source = read_model(write("model.onnx", model), &provenance);
  EXPECT_EQ(provenance.checksum, hash_of(model + outside));
  EXPECT_TRUE(bytes_of(source.graph.constants.at(2).second) == large);
}

TEST_F(OnnxChecksum, IsTheSameInWhateverOrderThreadsFinish) {
  const std::string large = noise(2'500'001);
  const std::string model = model_of_graph(blob(10, noise(1'300'000)) + initializer_of(large));

  const auto check = [&] {
    Provenance provenance;
    const ModelSource source = read_model(write("model.onnx", model), &provenance);
    EXPECT_EQ(provenance.checksum, hash_of(model));
    EXPECT_TRUE(bytes_of(source.graph.constants.at(0).second) == large);

    const ModelSource copied = read_model(std::as_bytes(std::span(model)));
    EXPECT_TRUE(bytes_of(copied.graph.constants.at(0).second) == large);
  };

  const LoadThreads shuffled(
      3, [](std::int64_t count, int /*threads*/, LoadThreads::Task task, const void* context) {
        std::vector<std::int64_t> order(count);
        std::ranges::iota(order, 0);
        std::ranges::shuffle(order, std::minstd_rand(count));
        std::ranges::for_each(order, [&](std::int64_t index) { task(context, index, 0); });
      });
  check();

  const LoadThreads real = lend_threads(4);
  check();
}

TEST_F(OnnxChecksum, TakesDataFilesByTheirNamesInWhateverOrderTheyAreRead) {
  const std::string first = noise(300'001);
  const std::string second = noise(200'002);
  write("a", first);
  write("b", second);

  const auto part_of = [](const std::string& location, int offset) {
    return blob(5, tensor_header(DataType::uint8, {10'000}) +
                       blob(13, blob(1, "location") + blob(2, location)) +
                       blob(13, blob(1, "offset") + blob(2, std::to_string(offset))) +
                       integer(14, 1));
  };

  for (const auto& [early, late] : {std::pair("a", "b"), std::pair("b", "a")}) {
    const std::string model = model_of_graph(part_of(early, 150'000) + part_of(late, 0) +
                                             part_of(early, 7) + part_of(early, 170'000));
    Provenance provenance;
    read_model(write("model.onnx", model), &provenance);
    EXPECT_EQ(provenance.checksum, hash_of(fmt::format("{}{}{}", model, first, second)));
  }
}

}  // namespace
}  // namespace headrace::onnx
