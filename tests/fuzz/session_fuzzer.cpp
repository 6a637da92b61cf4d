// Whatever reads as a session can be written, and reads back as the same.

#include <cstdint>
#include <cstdlib>

#include "api/sessions/session_file.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace headrace;

  Snapshots snapshots;
  try {
    // A checksum stops accidents, but whoever forges a file can compute one.
    Safetensors file = Safetensors::from_bytes({reinterpret_cast<const char*>(data), size});
    file.metadata["checksum"] = checksum_of(file);
    snapshots = snapshots_of(Safetensors::from_bytes(file.to_bytes()));
  } catch (const InputError&) {
    return 0;
  }

  const std::string written = file_of(snapshots).to_bytes();
  if (file_of(snapshots_of(Safetensors::from_bytes(written))).to_bytes() != written) {
    std::abort();
  }
  return 0;
}
