#pragma once

#include <span>
#include <vector>

#include "runtime/memory/memory_plan.h"
#include "runtime/plans/slice_plan.h"
#include "runtime/program/call.h"
#include "runtime/program/frame.h"

namespace headrace {

/// All that a plan depends on: the inputs' shapes and strides, the values that decide a shape, and
/// which outputs are requested. Addresses are not part of it.
using PlanKey = std::vector<std::int64_t>;

/// Overwrites `key`, whose capacity a caller keeps so that a warm call does not allocate.
void write_plan_key(const Program& program, std::span<const Tensor> inputs,
                    std::span<const CallOutput> outputs, PlanKey& key);

/// Steps of one lane that follow each other in the program, and so are issued as one.
struct Segment {
  std::size_t lane = 0;
  std::span<const Step> steps;
};

/// The results of the shape stage for one key. It is immutable, and shared by all callers.
class ShapePlan {
 public:
  /// Runs the shape stage. Of `inputs`, it reads only the elements that are part of `key`.
  ShapePlan(const Program& program, const Frames& loaded, PlanKey key,
            std::span<const Tensor> inputs, std::span<const CallOutput> outputs);

  /// Runs the shape stage of a region's body, within the frames of the plan around it.
  ShapePlan(const ProgramRegion& region, const Frames& outer, const Slice& slice,
            const std::vector<bool>& requested_outputs);

  const Program& program() const { return program_; }

  const PlanKey& key() const { return key_; }

  const Frame& frame() const { return frame_; }

  /// The steps of the run stage that the requested outputs need, less the idle copies.
  std::span<const Step> steps() const { return steps_; }

  /// For a program with `Lanes`: the same steps but the first, which sets those up.
  std::span<const Segment> segments() const { return segments_; }

  const MemoryPlan& memory() const { return memory_; }

  std::size_t held_bytes() const { return held_bytes_; }

 private:
  void complete(const std::vector<bool>& requested_outputs);
  void plan_bodies(const ProgramRegion& region, const std::vector<bool>& active_steps);

  const Program& program_;
  PlanKey key_;
  Frame frame_;
  std::vector<Step> steps_;
  std::vector<Segment> segments_;
  MemoryPlan memory_;
  std::size_t held_bytes_ = 0;
};

}  // namespace headrace
