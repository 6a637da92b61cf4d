#pragma once

#include <span>
#include <vector>

#include "runtime/memory/memory_plan.h"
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
class ShapePlan : public std::enable_shared_from_this<ShapePlan> {
 public:
  /// Runs the shape stage. Of `inputs`, it reads only the elements that are part of `key`.
  /// `earlier` has the load stage's frame, and for a closure, that of the enclosing plan too.
  ShapePlan(const Program& program, const Frames& earlier, PlanKey key,
            std::span<const Tensor> inputs, std::span<const CallOutput> outputs);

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
  void plan_closure(const ClosureCall& call, const std::vector<bool>& active_steps);

  const Program& program_;
  PlanKey key_;
  Frame frame_;
  std::vector<Step> steps_;
  std::vector<Segment> segments_;
  MemoryPlan memory_;
  std::size_t held_bytes_ = 0;
};

/// A plan of a nested program that is made along with the enclosing one, and what it is made for.
/// The tensors are stand-ins with no elements, but for those that decide a shape.
struct NestedPlan {
  std::vector<Tensor> inputs;
  std::vector<CallOutput> outputs;
  std::shared_ptr<const ShapePlan> plan{};

  std::size_t held_bytes() const {
    return std::span(inputs).size_bytes() + std::span(outputs).size_bytes() +
           (plan == nullptr ? 0 : plan->held_bytes());
  }
};

/// The ways in which one plan runs a closure. A kernel of the shape stage lists them, and the plan
/// completes them at its end, once it knows whether the closure runs and which outputs are read.
struct ClosurePlans {
  std::vector<NestedPlan> variants;

  /// How many runs may be under way at once, and the arena that each of them has.
  int arena_count = 1;
  std::size_t arena_bytes = 0;

  std::size_t held_bytes() const {
    return std::transform_reduce(variants.begin(), variants.end(), std::size_t{0}, std::plus(),
                                 std::mem_fn(&NestedPlan::held_bytes));
  }
};

}  // namespace headrace
