#pragma once

#include <cstdint>

#include "base/memory.h"
#include "base/sanitizer.h"

namespace headrace {

/// Under AddressSanitizer, each block of the host's arena has forbidden bytes on both sides. Blocks
/// reuse each other's memory, so its redzone goes up just before a step writes into it.
struct Redzone {
  static constexpr std::size_t width = has_address_sanitizer ? buffer_alignment : 0;

  std::uint32_t step = 0;

  /// Of the block.
  std::size_t offset = 0;
  std::size_t bytes = 0;

  void raise(const std::byte* arena) const {
    forbid_access(arena + offset - width, width);
    forbid_access(arena + offset + bytes, round_up(bytes, buffer_alignment) - bytes + width);
    allow_access(arena + offset, bytes);
  }
};

}  // namespace headrace
