#pragma once

// Plain loops that the compiler turns into vectors by itself. The baseline of x86-64 has vectors of
// only 16 bytes, and cannot compare 64-bit integers or round floats in them. So such loops are also
// compiled for AVX2. That changes no bit, since contraction is off. A kernel that needs more than
// the compiler finds is written with Highway, in a folder `microkernels` of src/cpu.

#if defined(__x86_64__)
#define HEADRACE_WIDE_VECTORS [[gnu::target("avx2"), gnu::flatten]]
#else
#define HEADRACE_WIDE_VECTORS [[gnu::flatten]]
#endif

/// Before a loop in which no round reads what another writes, though its arrays may be the same.
#if defined(__clang__)
#define HEADRACE_INDEPENDENT_ROUNDS
#else
#define HEADRACE_INDEPENDENT_ROUNDS _Pragma("GCC ivdep")
#endif

namespace headrace {

/// Whether this processor can run a function that is marked `HEADRACE_WIDE_VECTORS`.
inline bool has_wide_vectors() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2");
#else
  return true;
#endif
}

namespace detail {

template <class Loops>
HEADRACE_WIDE_VECTORS void run_wide(const Loops& loops) {
  loops();
}

}  // namespace detail

/// Calls `loops`, compiled for the widest vectors with all that it calls. So that should be little.
template <class Loops>
void with_wide_vectors(const Loops& loops) {
  if (has_wide_vectors()) {
    detail::run_wide(loops);
  } else {
    loops();
  }
}

}  // namespace headrace
