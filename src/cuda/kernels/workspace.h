#pragma once

#include <bit>
#include <utility>

#include "base/memory.h"
#include "primitives/primitive.h"

namespace headrace::cuda {

/// Shares out a kernel's workspace, in parts that are aligned as cuBLASLt and cuDNN want theirs.
class Workspace {
 public:
  static constexpr std::size_t alignment = 256;

  /// Returns what to pass to `find`.
  std::size_t add(std::size_t bytes) {
    return std::exchange(end_, end_ + round_up(bytes, alignment));
  }

  std::size_t byte_count() const { return end_ == 0 ? 0 : end_ + alignment; }

  static std::byte* find(const Launch& launch, std::size_t part) {
    const auto address = reinterpret_cast<std::uintptr_t>(launch.workspace);
    return launch.workspace + (round_up(address, alignment) - address) + part;
  }

 private:
  std::size_t end_ = 0;
};

/// The largest power of two that divides an address, up to `Workspace::alignment`.
inline std::uint32_t alignment_of(const void* address) {
  return 1U << std::countr_zero(reinterpret_cast<std::uintptr_t>(address) | Workspace::alignment);
}

/// What the libraries' vector loads need.
inline constexpr std::uint32_t vector_alignment = 16;

}  // namespace headrace::cuda
