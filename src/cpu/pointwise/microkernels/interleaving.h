#pragma once

// For the top of a file whose loops compute several vectors at once. On x86-64, GCC otherwise
// leaves each vector's long chain of steps together, and the processor then overlaps few of them.
// A tanh took 1.2 times as long on Zen 3. As flags, these would stop clang-tidy.
#if !defined(__clang__)
#pragma GCC optimize("schedule-insns", "sched-pressure", "fp-contract=off")
#endif
