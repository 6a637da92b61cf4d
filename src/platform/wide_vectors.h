#pragma once

// Plain loops that the compiler turns into vectors by itself. The baseline of x86-64 has vectors of
// only 16 bytes, and cannot compare 64-bit integers or round floats in them. So such loops are also
// compiled for AVX2 and AVX-512. That changes no bit, since contraction is off. A kernel that needs
// more than the compiler finds is written with Highway, in a folder `microkernels` of src/cpu.

/// Before a loop in which no round reads what another writes, though its arrays may be the same.
#if defined(__clang__)
#define HEADRACE_INDEPENDENT_ROUNDS
#else
#define HEADRACE_INDEPENDENT_ROUNDS _Pragma("GCC ivdep")
#endif

namespace headrace {

#if defined(__x86_64__)

namespace detail {

template <class Loops>
[[gnu::target("avx2"), gnu::flatten]] void run_with_avx2(const Loops& loops) {
  loops();
}

template <class Loops>
[[gnu::target("avx512f,avx512vl,avx512bw,avx512dq"), gnu::flatten]] void run_with_avx512(
    const Loops& loops) {
  loops();
}

}  // namespace detail

inline bool has_wide_vectors() {
  return __builtin_cpu_supports("avx2");
}

/// As `with_wide_vectors`, for a caller that knows that the processor has them.
template <class Loops>
void run_wide(const Loops& loops) {
  // Each processor that has this part of AVX-512 has the other three.
  if (__builtin_cpu_supports("avx512vl")) {
    detail::run_with_avx512(loops);
  } else {
    detail::run_with_avx2(loops);
  }
}

#else

inline bool has_wide_vectors() {
  return true;
}

template <class Loops>
[[gnu::flatten]] void run_wide(const Loops& loops) {
  loops();
}

#endif

/// Calls `loops`, compiled for the widest vectors with all that it calls. So that should be little.
template <class Loops>
void with_wide_vectors(const Loops& loops) {
  if (has_wide_vectors()) {
    run_wide(loops);
  } else {
    loops();
  }
}

}  // namespace headrace
