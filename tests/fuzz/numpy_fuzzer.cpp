// Reads the bytes as a .npy file and as a .npz file, and then every element that they gave.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "base/elements.h"
#include "headrace/files.h"
#include "npz.h"

namespace headrace::fuzzing {
namespace {

std::string path_of_file_with(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    std::abort();
  }
  return "/proc/self/fd/" + std::to_string(file);
}

void read(std::string_view bytes) {
  if (!bytes.starts_with("PK")) {
    deep_copy(decode_npy(bytes));
    return;
  }

  for (const auto& [name, tensor] : cli::read_npz(path_of_file_with(bytes))) {
    deep_copy(tensor);
  }
}

}  // namespace
}  // namespace headrace::fuzzing

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    headrace::fuzzing::read({reinterpret_cast<const char*>(data), size});
  } catch (const headrace::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is right
  }
  return 0;
}
