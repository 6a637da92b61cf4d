#pragma once

#include "base/hash.h"
#include "runtime/program/program.h"

namespace headrace {

/// Spares the shape stage the steps that would repeat an earlier one.
///
/// Lowering merges the kernels of layers that are known to have equal layouts. But a decoder's
/// layers each have a cache of their own, and a region may choose its own layout, so their rules
/// and kernels only turn out equal when a call's shapes are there.
class TwinSteps {
 public:
  explicit TwinSteps(const StageProgram& stage) : stage_(stage) {}

  /// Runs the step, or copies the results of an earlier one that had equal arguments.
  void run(const Step& step, const KernelContext& context);

 private:
  std::uint64_t hash_of(const Step& step, const KernelContext& context) const;
  bool are_twins(const Step& step, const KernelContext& context, const Step& earlier) const;

  const StageProgram& stage_;
  FlatMap<std::uint64_t, const Step*> first_by_hash_;
};

}  // namespace headrace
