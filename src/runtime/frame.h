#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/program.h"

namespace headrace {

/// Receives one line per kernel that ran.
using Tracer = std::function<void(std::string_view line)>;

/// One instance of a stage: the values that its kernels make, and the loop that runs them.
class Frame {
 public:
  /// Makes the stage's values. `earlier` holds the frames of earlier stages.
  Frame(const Program& program, Stage stage, const Frames& earlier);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame();

  const Frames& frames() const { return context_.frames; }

  /// Makes another frame of an earlier stage the one that kernels read.
  void use(const Frame& earlier);

  /// Calls the creators of the stage's kernels.
  void create_outputs();

  /// Runs the stage's steps, or some of them. An error gets the name of the node it came from.
  void run(std::span<const Step> steps);
  void run(std::span<const Step> steps, const Tracer& tracer);

  /// Undoes the steps that finished, last first. The destructor does so too.
  void release() noexcept;

  /// The memory of the frame and of its values.
  std::size_t held_bytes() const;

 private:
  void select(const Step& step);

  template <class AfterStep>
  void run_steps(std::span<const Step> steps, const AfterStep& after_step);

  const StageProgram& program_;
  Stage stage_;
  std::unique_ptr<std::byte[]> memory_;  // NOLINT(modernize-avoid-c-arrays): not zeroed
  std::vector<std::byte*> addresses_;
  KernelContext context_;

  /// Steps before this index have finished, if they were run at all.
  std::size_t finished_ = 0;
};

}  // namespace headrace
