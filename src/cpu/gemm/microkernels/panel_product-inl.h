// What all micro-kernels do around their sums.

// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_PANEL_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_PANEL_PRODUCT_INL_H
#undef HEADRACE_CPU_SIMD_PANEL_PRODUCT_INL_H
#else
#define HEADRACE_CPU_SIMD_PANEL_PRODUCT_INL_H
#endif

#include "cpu/gemm/microkernels/multiply.h"
#include "cpu/gemm/microkernels/post_ops-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

template <std::int64_t rows, std::int64_t vectors>
HWY_INLINE void prefetch_tile(const float* first, std::int64_t stride) {
#pragma GCC unroll 1
  for (std::int64_t row = 0; row < rows; ++row, first += stride) {
#pragma GCC unroll 4
    for (std::int64_t column = 0; column < vectors * lanes;
         column += cache_line_bytes / float_bytes) {
      __builtin_prefetch(first + column, 0, 2);
    }
  }
}

/// Asks for the part of the result that begins at a row, and for its post-ops' operands.
template <std::int64_t rows, std::int64_t vectors>
HWY_INLINE void prefetch_result(const PanelProduct& product, std::int64_t row) {
  prefetch_tile<rows, vectors>(product.result.row<float>(row),
                               product.result.row_stride / float_bytes);

  const PostOps post_ops = product.post_ops.from(row, 0);
  for (const PostOp& post_op : post_ops.list) {
    if (post_op.row_stride != 0) {
      prefetch_tile<rows, vectors>(static_cast<const float*>(post_op.operand) +
                                       post_ops.row * post_op.row_stride + post_ops.column,
                                   post_op.row_stride);
    }
  }
}

/// Takes the sums that begin at a row to the result, through the post-ops.
template <class Sums>
HWY_INLINE void complete(const Sums& tile, Vector* sums, const PanelProduct& product,
                         std::int64_t row) {
  if (product.accumulates) {
    tile.template combine_rows<add>(sums, product.result.row<float>(row),
                                    product.result.row_stride / float_bytes);
  }
  tile.apply(sums, product.post_ops.from(row, 0));
  tile.write(sums, product.result.from(row, 0));
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
