#include <cuda_runtime.h>

#include "cuda/grid.h"

namespace headrace::cuda {
namespace {

/// Teams go on to further items beyond this, which is some waves of the largest GPU.
constexpr std::int64_t most_blocks = 1 << 16;

struct GpuTeam {
  int lane;
  int size;
  FaultReporter faults;

  template <class T, class Combine>
  __device__ T combine(T value, const Combine& function) const {
    const int width = min(size, warp_size);
    const unsigned first = threadIdx.x % warp_size & ~(width - 1U);
    const unsigned members = ~0U >> (warp_size - width) << first;

    for (int distance = width / 2; distance > 0; distance /= 2) {
      value = function(value, __shfl_xor_sync(members, value, distance));
    }
    return size > warp_size ? combine_warps(value, function) : value;
  }

  template <class T, class Combine>
  __device__ T combine_warps(T value, const Combine& function) const {
    constexpr int warp_count = block_size / warp_size;
    __shared__ T partials[warp_count];

    if (lane % warp_size == 0) {
      partials[lane / warp_size] = value;
    }
    __syncthreads();

    value = partials[0];
    for (int warp = 1; warp < warp_count; ++warp) {
      value = function(value, partials[warp]);
    }

    // The next use must not overwrite what a slower warp has yet to read.
    __syncthreads();
    return value;
  }

  __device__ void raise_atomically(unsigned long long& target, unsigned long long value) const {
    atomicMax(&target, value);
  }
};

/// As a grid constant, the function is indexed where it lies and not copied for each thread.
template <class Function>
__global__ void __launch_bounds__(block_size)
    run_grid(const __grid_constant__ Function function, const Grid grid) {
  const int shift = __ffs(grid.team_size) - 1;
  const std::int64_t thread = std::int64_t{blockIdx.x} * block_size + threadIdx.x;
  const std::int64_t team_count = std::int64_t{gridDim.x} * block_size >> shift;

  const GpuTeam team{static_cast<int>(thread & (grid.team_size - 1)), grid.team_size, grid.faults};
  for (std::int64_t item = thread >> shift; item < grid.item_count; item += team_count) {
    function(item, team);
  }
}

template <class Function>
cudaError_t launch(Function function, Grid grid, cudaStream_t stream) {
  static_assert(sizeof(Function) + sizeof(Grid) <= 4096, "the most that every GPU takes");

  const std::int64_t blocks = divide_up(grid.item_count * grid.team_size, block_size);
  std::array<void*, 2> arguments = {&function, &grid};

  return cudaLaunchKernel(run_grid<Function>, static_cast<unsigned>(std::min(blocks, most_blocks)),
                          block_size, arguments.data(), 0, stream);
}

}  // namespace

cudaError_t launch_grid(const GridFunction& function, const Grid& grid, cudaStream_t stream) {
  return std::visit([&](const auto& chosen) { return launch(chosen, grid, stream); }, function);
}

}  // namespace headrace::cuda
