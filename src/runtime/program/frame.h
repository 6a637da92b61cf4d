#pragma once

#include <span>
#include <vector>

#include "base/memory.h"
#include "runtime/program/call.h"
#include "runtime/program/program.h"
#include "runtime/program/redzone.h"

namespace headrace {

/// One instance of a stage: the values that its kernels make, and the loop that runs them.
class Frame {
 public:
  /// Makes the stage's values. `earlier` holds the frames of earlier stages.
  Frame(const Program& program, Stage stage, const Frames& earlier);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame();

  const Frames& frames() const { return frames_; }

  /// Makes another frame of an earlier stage the one that kernels read.
  void use(const Frame& earlier);

  /// For a closure: copies what this stage reads of the enclosing program's frames.
  void capture(const Frames& enclosing);

  /// For the run stage: the redzones of the plan that it is about to follow.
  void use_redzones(std::span<const Redzone> redzones, const std::byte* arena) {
    redzones_ = redzones;
    arena_ = arena;
  }

  /// Calls the creators of the stage's kernels.
  void create_outputs();

  /// Runs all steps of a stage before run. An error gets the name of the node it came from.
  void run();

  /// The same for some steps of one lane, as part of a call. Different lanes may run at once.
  void run(std::span<const Step> steps, const Call& call, std::size_t lane = 0,
           DeviceStream* stream = nullptr);

  /// For a step that is run from outside: what its kernel sees, and then that it has finished.
  KernelContext context_for(const Step& step, const Call& call);

  void pass(const Step& step) {
    cursors_[program_.details[step.index].lane].finished = step.index + 1;
  }

  /// Undoes the steps that finished, last first. The destructor does so too.
  void release() noexcept;

  /// The memory of the frame and of its values.
  std::size_t held_bytes() const;

 private:
  /// What the loop writes at every step. Lanes run on different cores, so none shares a cache line
  /// with another.
  struct Cursor {
    std::vector<std::byte*> addresses;

    /// The lane's steps before this index have finished, if they were run at all.
    std::size_t finished = 0;

    std::array<std::byte, buffer_alignment> gap;
  };

  KernelContext context_for(std::size_t lane);
  void select(const Step& step, KernelContext& context) const;
  void raise_redzones(const Step& step) const;

  template <class RunStep>
  void run_steps(std::span<const Step> steps, Cursor& cursor, KernelContext& context,
                 const RunStep& run_step) const;

  const StageProgram& program_;
  std::size_t index_;
  MemoryBudget::Reservation reservation_;
  std::unique_ptr<std::byte[]> memory_;  // NOLINT(modernize-avoid-c-arrays): not zeroed
  Frames frames_;
  std::vector<Cursor> cursors_;

  std::span<const Redzone> redzones_;
  const std::byte* arena_ = nullptr;
};

}  // namespace headrace
