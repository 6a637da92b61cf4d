#pragma once

#include <cuda_runtime_api.h>

#include <variant>

#include "cuda/threads/attention.h"
#include "cuda/threads/movement.h"
#include "cuda/threads/windows.h"

namespace headrace::cuda {

using GridFunction =
    std::variant<ApplyProgram, Finish, CopyElements, GatherElements, ScatterElements, SoftmaxLines,
                 NormalizeRows, ReduceElements<float>, ReduceElements<double>,
                 ReduceElements<std::int64_t>, ReduceElements<std::uint64_t>, Attend<32>,
                 Attend<64>, PoolPixels, ConvolvePixels>;

struct Grid {
  /// At least 1.
  std::int64_t item_count = 0;

  /// A power of two up to `warp_size`, or else `block_size`.
  int team_size = 1;

  FaultReporter faults;
};

/// It is all that nvcc compiles.
cudaError_t launch_grid(const GridFunction& function, const Grid& grid, cudaStream_t stream);

}  // namespace headrace::cuda
