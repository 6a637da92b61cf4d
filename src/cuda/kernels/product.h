#pragma once

#include "cuda/stream.h"

namespace headrace::cuda {

/// Row-major matrices [batch, rows, depth] times dense ones [batch, depth, columns], with float32
/// sums and a dense float32 result. No size is zero.
struct Product {
  /// The size that NVIDIA recommends for Hopper, which is the most for any GPU.
  static constexpr std::size_t workspace_bytes = std::size_t{32} << 20;

  std::int64_t batch = 1;
  std::int64_t rows = 0;
  std::int64_t depth = 0;
  std::int64_t columns = 0;

  /// At least `depth`.
  std::int64_t left_row_stride = 0;

  /// Zero or more.
  std::int64_t left_batch_stride = 0;

  /// Of both operands.
  DataType dtype = DataType::float32;
  bool allows_tf32 = false;

  struct Addresses {
    const std::byte* left = nullptr;
    const std::byte* right = nullptr;

    /// One for each column, aligned to `vector_alignment`; or null.
    const std::byte* bias = nullptr;

    std::byte* result = nullptr;
    std::byte* workspace = nullptr;
  };

  /// With the method that cuBLASLt's heuristics give for these sizes and alignments.
  void launch(const Addresses& addresses, GpuStream& stream) const;

 private:
  void launch_part(const Addresses& addresses, std::int32_t count, GpuStream& stream) const;
};

}  // namespace headrace::cuda
