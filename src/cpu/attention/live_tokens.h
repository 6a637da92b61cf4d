#pragma once

#include "cpu/pointwise/tile_program.h"
#include "cpu/threads/thread_pool.h"
#include "primitives/live_tokens.h"

namespace headrace::cpu {

/// Evaluates only the rows of a mask that can add something: one where all queries have the same,
/// none for a dead query, and none once every token is live.
class LiveTokensKernel {
 public:
  LiveTokensKernel(const LiveTokensParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return work_.threads() * slot_bytes(); }

  void launch(const Launch& launch) const;

 private:
  /// Heads and queries along which no operand varies count as one.
  struct Mask {
    TileProgram program;
    Range inputs;
    std::int64_t heads = 1;
    std::int64_t queries = 1;
    bool queries_are_tokens = false;
  };

  struct Sample;

  std::int64_t slot_bytes() const;
  void decide(const Sample& sample) const;
  void follow_live_queries(const Sample& sample) const;
  void add_visible_keys(const Sample& sample, const Mask& mask, std::int64_t query) const;

  std::vector<Mask> masks_;
  std::int64_t tokens_;
  Strides seed_strides_;
  bool is_absolute_;
  bool fills_empty_samples_;
  SharedWork work_;
};

}  // namespace headrace::cpu
