#pragma once

/// Marks arithmetic that the CPU's kernels, a GPU's and the tests all use.
#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__
#else
#define HOST_DEVICE
#endif
