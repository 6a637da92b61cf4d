#pragma once

#include "cpu/attention/microkernels/state_update.h"
#include "cpu/threads/thread_pool.h"
#include "primitives/linear_attention.h"

namespace headrace::cpu {

/// A task takes a band of one state's columns through all tokens, so the band stays in the cache
/// and threads never meet.
class LinearAttentionKernel {
 public:
  LinearAttentionKernel(const LinearAttentionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return work_.threads() * band_floats() * sizeof(float); }

  void launch(const Launch& launch) const;

 private:
  enum Input : std::uint8_t { query, key, value, state, decay, rate };

  std::int64_t band_floats() const { return depth_ * updater_.band_columns; }

  void run_band(const Launch& launch, std::int64_t state_index, Range columns, float* band) const;

  bool corrects_;
  simd::StateUpdater updater_;

  std::int64_t tokens_;
  std::int64_t query_heads_;
  std::int64_t key_heads_;
  std::int64_t state_heads_;
  std::int64_t result_heads_;
  std::int64_t depth_;
  std::int64_t width_;
  Strides decay_strides_;
  Strides rate_strides_;

  Partition bands_;
  SharedWork work_;
};

}  // namespace headrace::cpu
