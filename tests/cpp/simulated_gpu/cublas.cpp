// cuBLASLt, for column-major matrices that are not transposed. NVIDIA chooses the names.

#include <cublasLt.h>

#include <array>
#include <cstring>

#include "machine.h"
#include "primitives/scalar/narrow_float.h"

namespace {

struct Matrices {
  cudaDataType type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t column_stride;
  std::int32_t batch = 1;
  std::int64_t batch_stride = 0;

  float at(const void* start, std::int64_t matrix, std::int64_t row, std::int64_t column) const {
    const std::int64_t offset = matrix * batch_stride + column * column_stride + row;
    if (type == CUDA_R_32F) {
      return static_cast<const float*>(start)[offset];
    }
    return static_cast<float>(type == CUDA_R_16F
                                  ? double(static_cast<const headrace::Float16*>(start)[offset])
                                  : double(static_cast<const headrace::BFloat16*>(start)[offset]));
  }
};

struct ProductSettings {
  cublasComputeType_t arithmetic;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const float* bias = nullptr;

  /// TF32 keeps ten bits of the fraction.
  float rounded(float value) const {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    return arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32 ? std::bit_cast<float>(bits & ~0x1fffU)
                                                      : value;
  }
};

/// The chosen method is these too: what it assumes.
struct Preferences {
  std::uint64_t workspace_bytes = 0;
  std::array<std::uint32_t, 4> alignments = {256, 256, 256, 256};
};

/// What one of the library's opaque structs holds.
template <class T, class Opaque>
T& inside(Opaque* opaque) {
  static_assert(sizeof(T) <= sizeof(Opaque));
  return *std::launder(reinterpret_cast<T*>(opaque));
}

template <class T>
cublasStatus_t assign(T& attribute, const void* value, std::size_t bytes) {
  if (bytes != sizeof(T)) {  // NOLINT(bugprone-sizeof-expression): it may be a pointer
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  std::memcpy(&attribute, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

bool is_aligned(const void* address, std::size_t alignment) {
  return reinterpret_cast<std::uintptr_t>(address) % alignment == 0;
}

bool can_multiply(const Matrices& left, const Matrices& right, const Matrices& result) {
  constexpr std::int32_t most_batch = 65'535;
  return result.batch <= most_batch && left.type == right.type && result.type == CUDA_R_32F &&
         left.columns == right.rows && left.rows == result.rows &&
         right.columns == result.columns && left.batch == result.batch &&
         right.batch == result.batch;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct cublasLtContext {};

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) {
  return "the simulation refused";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new cublasLtContext();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout,
                                                 std::size_t /*size*/, cudaDataType type,
                                                 std::uint64_t rows, std::uint64_t columns,
                                                 std::int64_t column_stride) {
  const auto* made = new (layout) Matrices{type, static_cast<std::int64_t>(rows),
                                           static_cast<std::int64_t>(columns), column_stride};
  return rows > 0 && columns > 0 && column_stride >= made->rows ? CUBLAS_STATUS_SUCCESS
                                                                : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, std::size_t bytes) {
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
      return assign(inside<Matrices>(layout).batch, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
      return assign(inside<Matrices>(layout).batch_stride, value, bytes);
    default:
      return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t product, std::size_t /*size*/,
                                               cublasComputeType_t arithmetic,
                                               cudaDataType_t scale_type) {
  new (product) ProductSettings{arithmetic};
  return scale_type == CUDA_R_32F ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t bytes) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return assign(inside<ProductSettings>(product).epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return assign(inside<ProductSettings>(product).bias, value, bytes);
    default:
      return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference,
                                                     std::size_t /*size*/) {
  new (preference) Preferences();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, std::size_t bytes) {
  auto& preferences = inside<Preferences>(preference);
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
    return assign(preferences.workspace_bytes, value, bytes);
  }
  return assign(preferences.alignments.at(attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*product*/, cublasLtMatrixLayout_t left,
    cublasLtMatrixLayout_t right, cublasLtMatrixLayout_t /*addend*/, cublasLtMatrixLayout_t result,
    cublasLtMatmulPreference_t preference, int /*most*/, cublasLtMatmulHeuristicResult_t* choices,
    int* count) {
  new (&choices->algo) Preferences(inside<Preferences>(preference));
  *count = can_multiply(inside<Matrices>(left), inside<Matrices>(right), inside<Matrices>(result))
               ? 1
               : 0;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t product,
                              const void* scale, const void* left,
                              cublasLtMatrixLayout_t left_layout, const void* right,
                              cublasLtMatrixLayout_t right_layout, const void* addend_scale,
                              const void* /*addend*/, cublasLtMatrixLayout_t /*addend_layout*/,
                              void* result, cublasLtMatrixLayout_t result_layout,
                              const cublasLtMatmulAlgo_t* method, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t stream) {
  const auto& assumed = inside<const Preferences>(method);
  if (!is_aligned(left, assumed.alignments[0]) || !is_aligned(right, assumed.alignments[1]) ||
      !is_aligned(result, assumed.alignments[3]) || !is_aligned(workspace, 256) ||
      workspace_bytes < assumed.workspace_bytes || *static_cast<const float*>(scale) != 1 ||
      *static_cast<const float*>(addend_scale) != 0) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }

  const auto multiply =
      [=, settings = inside<ProductSettings>(product), lefts = inside<Matrices>(left_layout),
       rights = inside<Matrices>(right_layout), results = inside<Matrices>(result_layout)] {
        ++simulated_counts.library_products;
        static_cast<std::byte*>(workspace)[workspace_bytes - 1] = {};

        for (std::int64_t line = 0; line < results.batch * results.columns; ++line) {
          const std::int64_t matrix = line / results.columns;
          const std::int64_t column = line % results.columns;

          std::vector<double> sums(results.rows);
          for (std::int64_t depth = 0; depth < lefts.columns; ++depth) {
            const double factor = settings.rounded(rights.at(right, matrix, depth, column));
            for (std::int64_t row = 0; row < results.rows; ++row) {
              sums[row] += factor * settings.rounded(lefts.at(left, matrix, row, depth));
            }
          }

          float* stored = static_cast<float*>(result) + matrix * results.batch_stride +
                          column * results.column_stride;
          for (std::int64_t row = 0; row < results.rows; ++row) {
            stored[row] = static_cast<float>(sums[row]) +
                          (settings.epilogue == CUBLASLT_EPILOGUE_BIAS ? settings.bias[row] : 0);
          }
        }
      };

  headrace::simulation::Machine::instance().push(stream, multiply);
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
