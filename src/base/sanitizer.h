#pragma once

#include <cstddef>

#ifdef HEADRACE_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

// Lets AddressSanitizer see the borders within memory that the library shares out itself.

namespace headrace {

#ifdef HEADRACE_ADDRESS_SANITIZER

inline constexpr bool has_address_sanitizer = true;

inline void forbid_access(const std::byte* start, std::size_t bytes) {
  __asan_poison_memory_region(start, bytes);
}

inline void allow_access(const std::byte* start, std::size_t bytes) {
  __asan_unpoison_memory_region(start, bytes);
}

#else

inline constexpr bool has_address_sanitizer = false;

inline void forbid_access(const std::byte* /*start*/, std::size_t /*bytes*/) {}

inline void allow_access(const std::byte* /*start*/, std::size_t /*bytes*/) {}

#endif

}  // namespace headrace
