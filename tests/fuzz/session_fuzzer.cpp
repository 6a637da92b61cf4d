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
    snapshots = read_session_bytes(file.to_bytes());
  } catch (const InputError&) {
    return 0;
  }

  const std::string written = write_session_bytes(snapshots);
  if (write_session_bytes(read_session_bytes(written)) != written) {
    std::abort();
  }
  return 0;
}
