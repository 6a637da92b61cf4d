#pragma once

#include "runtime/device/device.h"
#include "runtime/plans/plan_cache.h"

namespace headrace {

/// A program whose load stage has run, with the plans made for it. Executors share it.
class LoadedProgram {
 public:
  /// Runs the load stage; the destructor runs its releases.
  LoadedProgram(Program program, const Device& device);

  const Program& program() const { return program_; }

  const Device& device() const { return device_; }

  const Frame& frame() const { return frame_; }

  /// The plan for a call with this key, from the cache or newly made.
  std::shared_ptr<const ShapePlan> plan(const PlanKey& key, std::span<const Tensor> inputs,
                                        std::span<const CallOutput> outputs) const;

 private:
  Program program_;
  const Device& device_;
  Frame frame_;
  mutable PlanCache plans_;
};

}  // namespace headrace
