#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace headrace::cpu {

/// While it lives, the calling thread takes subnormal operands and results for zero. A product with
/// one costs Intel's processors over a hundred cycles, and trained weights can be full of them.
///
/// The mode belongs to a thread, so it goes inside a task: a result must not depend on which thread
/// computes it.
class FlushSubnormals {
 public:
  FlushSubnormals() : before_(mode()) { set_mode(before_ | flushing); }

  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

  ~FlushSubnormals() { set_mode(before_); }

 private:
#if defined(__x86_64__)
  /// MXCSR's flush-to-zero and denormals-are-zero.
  static constexpr std::uint64_t flushing = 0x8040;

  static std::uint64_t mode() {
    return _mm_getcsr();
  }

  static void set_mode(std::uint64_t mode) {
    _mm_setcsr(static_cast<unsigned>(mode));
  }
#elif defined(__aarch64__)
  /// FPCR's flush-to-zero, which covers operands too.
  static constexpr std::uint64_t flushing = 1 << 24;

  static std::uint64_t mode() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }

  static void set_mode(std::uint64_t mode) {
    asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
  }
#else
  static constexpr std::uint64_t flushing = 0;

  static std::uint64_t mode() {
    return 0;
  }

  static void set_mode(std::uint64_t /*mode*/) {}
#endif

  std::uint64_t before_;
};

}  // namespace headrace::cpu
