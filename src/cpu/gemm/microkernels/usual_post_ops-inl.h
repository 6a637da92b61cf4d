// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_USUAL_POST_OPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_USUAL_POST_OPS_INL_H
#undef HEADRACE_CPU_SIMD_USUAL_POST_OPS_INL_H
#else
#define HEADRACE_CPU_SIMD_USUAL_POST_OPS_INL_H
#endif

#include "cpu/gemm/microkernels/post_ops-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// Post-ops for tiles so brief that interpreting them would show. The usual ones are found once:
/// a bias, a residual, a lower bound and an upper one, in that order. Only what follows those is
/// interpreted.
class UsualPostOps {
 public:
  HWY_INLINE explicit UsualPostOps(const PostOps& post_ops) : rest_(post_ops) {
    if (const PostOp* bias = take(PostOp::Kind::add, /*has_rows=*/false)) {
      bias_ = first_element(*bias);
    }
    if (const PostOp* residual = take(PostOp::Kind::add, /*has_rows=*/true)) {
      residual_ = first_element(*residual);
      residual_stride_ = residual->row_stride;
    }
    lower_ = take(PostOp::Kind::maximum);
    upper_ = take(PostOp::Kind::minimum);
  }

  /// Null if there is none.
  HWY_INLINE const float* residual() const { return residual_; }

  HWY_INLINE std::int64_t residual_stride() const { return residual_stride_; }

  /// For the tile that begins at that element.
  template <class Tile>
  HWY_INLINE void apply(const Tile& tile, Vector* sums, std::int64_t row,
                        std::int64_t column) const {
    if (bias_ != nullptr) {
      tile.template combine<add>(sums, bias_ + column, 0);
    }
    if (residual_ != nullptr) {
      tile.template combine_rows<add>(sums, residual_ + row * residual_stride_ + column,
                                      residual_stride_);
    }
    if (lower_ != nullptr) {
      tile.template combine<at_least>(sums, lower_->number);
    }
    if (upper_ != nullptr) {
      tile.template combine<at_most>(sums, upper_->number);
    }
    if (!rest_.list.empty()) {
      tile.apply(sums, rest_.from(row, column));
    }
  }

 private:
  HWY_INLINE const PostOp* take(PostOp::Kind kind, bool has_rows = false) {
    const std::span list = rest_.list;
    if (list.empty() || list[0].kind != kind || (list[0].row_stride != 0) != has_rows) {
      return nullptr;
    }
    rest_.list = list.subspan(1);
    return list.data();
  }

  HWY_INLINE const float* first_element(const PostOp& post_op) const {
    return static_cast<const float*>(post_op.operand) + rest_.row * post_op.row_stride +
           rest_.column;
  }

  PostOps rest_;
  const float* bias_ = nullptr;
  const float* residual_ = nullptr;
  std::int64_t residual_stride_ = 0;
  const PostOp* lower_ = nullptr;
  const PostOp* upper_ = nullptr;
};

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
