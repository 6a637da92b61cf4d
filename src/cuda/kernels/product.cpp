#include "cuda/kernels/product.h"

#include "base/errors.h"
#include "cuda/kernels/workspace.h"

namespace headrace::cuda {
namespace {

cudaDataType to_cuda_type(DataType dtype) {
  if (dtype == DataType::float32) {
    return CUDA_R_32F;
  }
  return dtype == DataType::float16 ? CUDA_R_16F : CUDA_R_16BF;
}

/// cuBLASLt's matrices are column-major, so it sees each of ours transposed.
cublasLtMatrixLayoutOpaque_t describe_matrices(DataType dtype, std::int64_t rows,
                                               std::int64_t columns, std::int64_t row_stride,
                                               std::int32_t batch, std::int64_t batch_stride) {
  constexpr std::string_view action = "describe a matrix";

  cublasLtMatrixLayoutOpaque_t layout{};
  check(cublasLtMatrixLayoutInit(&layout, to_cuda_type(dtype), columns, rows, row_stride), action);

  if (batch > 1) {
    check(cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                           sizeof(batch)),
          action);
    check(cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                           &batch_stride, sizeof(batch_stride)),
          action);
  }
  return layout;
}

cublasLtMatmulDescOpaque_t describe_product(bool uses_tf32, const void* bias) {
  constexpr std::string_view action = "describe a product";

  cublasLtMatmulDescOpaque_t product{};
  check(cublasLtMatmulDescInit(
            &product, uses_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F),
        action);

  if (bias != nullptr) {
    const std::uint32_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    check(cublasLtMatmulDescSetAttribute(&product, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue,
                                         sizeof(epilogue)),
          action);
    check(cublasLtMatmulDescSetAttribute(&product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias,
                                         sizeof(bias)),
          action);
  }
  return product;
}

/// Without these, the heuristics take each address to be aligned to 256 bytes.
cublasLtMatmulPreferenceOpaque_t describe_memory(const Product::Addresses& addresses) {
  constexpr std::string_view action = "take a preference";

  cublasLtMatmulPreferenceOpaque_t preference{};
  check(cublasLtMatmulPreferenceInit(&preference), action);

  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof(value)),
          action);
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{Product::workspace_bytes});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(addresses.right));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(addresses.left));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(addresses.result));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(addresses.result));
  return preference;
}

}  // namespace

void Product::launch(const Addresses& addresses, GpuStream& stream) const {
  if (std::max({rows, depth, columns, left_row_stride}) >
      std::numeric_limits<std::int32_t>::max()) {
    fail<UnsupportedError>("a product with a size of 2^31 or more is not supported on a GPU");
  }

  // Some of cuBLASLt's methods lay the batch along an axis of the grid that ends at 65,535. A power
  // of two keeps each part as aligned as the first.
  constexpr std::int64_t most_batch = 1 << 15;
  const auto operand_bytes = static_cast<std::int64_t>(size_of(dtype));

  for (std::int64_t first = 0; first < batch; first += most_batch) {
    Addresses part = addresses;
    part.left += first * left_batch_stride * operand_bytes;
    part.right += first * depth * columns * operand_bytes;
    part.result += first * rows * columns * sizeof(float);
    launch_part(part, static_cast<std::int32_t>(std::min(most_batch, batch - first)), stream);
  }
}

void Product::launch_part(const Addresses& addresses, std::int32_t count, GpuStream& stream) const {
  auto left = describe_matrices(dtype, rows, depth, left_row_stride, count, left_batch_stride);
  auto right = describe_matrices(dtype, depth, columns, columns, count, depth * columns);
  auto result = describe_matrices(DataType::float32, rows, columns, columns, count, rows * columns);

  auto product = describe_product(allows_tf32 && dtype == DataType::float32, addresses.bias);
  auto preference = describe_memory(addresses);

  // The library caches what its heuristics find. Transposed, the right operand comes first.
  cublasLtMatmulHeuristicResult_t choice{};
  int choice_count = 0;
  check(cublasLtMatmulAlgoGetHeuristic(stream.products(), &product, &right, &left, &result, &result,
                                       &preference, 1, &choice, &choice_count),
        "choose a method");
  if (choice_count == 0) {
    fail<UnsupportedError>("cuBLASLt has no method for {} products of {}x{} and {}x{} {}", count,
                           rows, depth, depth, columns, dtype);
  }

  const float one = 1;
  const float zero = 0;
  check(cublasLtMatmul(stream.products(), &product, &one, addresses.right, &right, addresses.left,
                       &left, &zero, addresses.result, &result, addresses.result, &result,
                       &choice.algo, addresses.workspace, workspace_bytes, stream.handle()),
        "multiply");
}

}  // namespace headrace::cuda
