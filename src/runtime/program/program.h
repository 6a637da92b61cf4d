#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/memory_budget.h"
#include "runtime/device/device.h"
#include "runtime/program/kernel.h"
#include "runtime/program/lifetime.h"
#include "runtime/program/step_origin.h"
#include "runtime/program/value_type.h"

namespace headrace {

/// A kernel with its arguments: all that the executor's loop reads.
struct Step {
  KernelFunction run = nullptr;
  std::uint32_t first_slot = 0;
  std::uint32_t input_count = 0;
  std::uint32_t output_count = 0;

  /// Its position among the stage's steps, which it keeps when a plan leaves some out.
  std::uint32_t index = 0;
};

/// What else is known of a step, kept out of the loop's way.
struct StepDetails {
  Kernel kernel;

  /// Null for the runtime's own steps.
  std::shared_ptr<const StepOrigin> origin;

  /// The steps of the same stage that it depends on.
  std::vector<std::uint32_t> predecessors;

  /// Whether it runs even if no requested output depends on it.
  bool is_required = false;

  std::uint8_t lane = 0;

  /// The step stands for a buffer that either its predecessors or a closure may fill, and is never
  /// run. A plan keeps only the side that it chooses.
  struct Choice {
    /// A `bool`.
    Slot takes_closure;
    std::uint32_t calling_step = 0;
  };

  std::optional<Choice> choice{};

  /// For a costly step of the shape stage that others may turn out equal to: see `TwinSteps`.
  struct Twinning {
    /// Steps of one family have the same kernel, and the same inputs but for layouts.
    std::uint32_t family = 0;

    /// A bit for each input.
    std::uint32_t layout_inputs = 0;

    /// Any further results are layouts.
    const ValueType* first_result = nullptr;
  };

  std::optional<Twinning> twinning{};
};

/// Undoes a step. It runs when the stage's frame is done with, provided that step finished.
struct Release {
  Step step;
  std::uint32_t acquiring_step = 0;
};

struct FrameValue {
  std::uint32_t offset = 0;
  const ValueType* type = nullptr;
};

/// A value of the enclosing program, and a closure's copy of it in the same stage.
struct Capture {
  Slot outer;
  Slot inner;
  const ValueType* type = nullptr;
};

struct StageProgram {
  std::vector<Step> steps;
  std::vector<StepDetails> details;
  std::vector<Release> releases;

  /// The arguments of all steps and releases.
  std::vector<Slot> slots;
  std::size_t most_slots_per_step = 0;
  std::size_t lane_count = 1;

  std::vector<FrameValue> values;
  std::vector<Capture> captures;
  std::size_t frame_bytes = 0;
};

/// A buffer of the run stage.
struct ProgramBuffer {
  enum class Home : std::uint8_t { arena, input, output };

  Slot slot;
  Home home = Home::arena;

  /// Each place has an arena of its own.
  Place place = Place::host;

  /// Which input or output, for a buffer that is the caller's.
  std::uint32_t position = 0;

  /// The rest is for buffers that a step writes. The layout gives the size.
  Slot layout;
  std::uint32_t writing_step = 0;
  Lifetime lifetime;
};

/// A copy that is not needed when the plan finds that its result can be a view of its source.
struct PossibleView {
  std::uint32_t buffer = 0;
  std::uint32_t source_buffer = 0;

  /// It is a view if this `bool` has that value.
  Slot condition;
  bool value = true;
};

/// A copy that is not needed when the source's producer can write straight into the target.
struct PossibleMove {
  std::uint32_t source_buffer = 0;
  Slot source_layout;
  std::uint32_t target_buffer = 0;
  Slot target_layout;
};

struct ProgramInput {
  Slot layout;
  Slot buffer;

  /// Whether its values decide a shape. Then they are part of a plan's key, and the plan keeps
  /// them.
  bool is_key = false;

  /// Whether a vector of one element passes for it.
  bool is_scalar = false;

  /// Where the steps expect its elements.
  Place place = Place::host;

  /// Whether an output extends it. Then its strides matter even while it is empty.
  bool is_extended = false;

  /// For a sequence or an optional value, in place of the rest: a `Tensor` of the run stage.
  std::optional<Slot> whole{};
};

/// An input that an output extends where it lies.
struct Growth {
  std::size_t input = 0;

  /// Counts from the end when negative.
  std::int64_t axis = 0;
};

struct ProgramOutput {
  std::string name;

  /// Whether its shape depends on data. Then `slot` is a `Tensor` that the run stage makes, and
  /// otherwise the dense `Layout` of the buffer that the executor provides.
  bool is_dynamic = false;
  Slot slot;

  /// With this it takes no buffer. The caller must see to it that the input's memory and strides
  /// have room for the planned shape.
  std::optional<Growth> growth{};

  /// None for a dynamic input that is passed on as it is.
  std::optional<std::uint32_t> final_step{};

  /// An input whose very memory may be the buffer for this.
  std::optional<std::size_t> updated_input{};
};

struct Program;

/// For reports: a node of the graph, and where the `Layout`s of its operands are.
template <class Reference>
struct NodeLayouts {
  std::string name;
  std::vector<Reference> inputs{};
  std::vector<Reference> outputs{};
};

/// A step that runs a *closure*: a nested program that also reads values of the enclosing one. It
/// shares the load stage's frame, and captures what it needs of the others. So its plans belong to
/// the enclosing plan, and its arenas lie in the enclosing arena.
///
/// The step's first input is a `ClosurePlans`. Its results are the kernel's own state, then the
/// workspace, which holds the arenas, and then a buffer for each of the closure's outputs.
struct ClosureCall {
  static constexpr std::size_t workspace_result = 1;
  static constexpr std::size_t first_output_result = 2;

  struct Output {
    std::uint32_t buffer = 0;

    /// None if nothing reads it.
    std::optional<std::uint32_t> choice_step{};

    bool is_needed(const std::vector<bool>& active_steps) const {
      return choice_step && active_steps[*choice_step];
    }
  };

  std::shared_ptr<const Program> program;
  std::uint32_t step = 0;
  std::uint32_t workspace = 0;

  /// Their lifetimes leave the step out, so a plan that does not run it loses nothing.
  std::vector<std::uint32_t> read_buffers{};
  std::vector<Output> outputs{};

  // For reports.
  std::string_view kind{};
  std::vector<NodeLayouts<Slot>> members{};
};

/// A lowered graph: per stage, a flat array of steps. It knows no operator and no device.
struct Program {
  struct Constant {
    Slot slot;

    /// Moves the value into its slot, so the program does not hold weights a second time.
    std::function<void(void* place)> hand_over;
  };

  std::array<StageProgram, stage_count> stages;
  std::vector<Constant> constants;

  /// What holds the text of its constant strings. Copies of their elements outlive the constants.
  std::vector<std::shared_ptr<void>> text;

  std::vector<ProgramInput> inputs;
  std::vector<ProgramOutput> outputs;

  /// The inputs' buffers, then the others in the order that they are written.
  std::vector<ProgramBuffer> buffers;
  std::vector<PossibleView> views;
  std::vector<PossibleMove> moves;

  /// The `Tensor`s of the run stage. They are emptied after each call, to free what they hold.
  std::vector<Slot> dynamic_values;

  /// If the run stage has more than one lane: the `Lanes` that its first step sets up.
  std::optional<Slot> lanes{};
  std::size_t stream_count = 1;

  /// In the order of their steps.
  std::vector<ClosureCall> closure_calls;

  /// Whether its inputs and outputs are in a device's memory, but for keys and dynamic values.
  bool is_resident = false;

  /// For its steps, and those of its closures.
  MemoryBudget::Reservation reservation;

  const StageProgram& stage(Stage stage) const { return stages[index_of(stage)]; }

  /// Of a step of the run stage.
  Slot input_of(std::uint32_t step, std::size_t index) const {
    return stage(Stage::run).slots[stage(Stage::run).steps[step].first_slot + index];
  }
};

}  // namespace headrace
