#include <fmt/format.h>

#include <map>
#include <set>

#include "extension/stand_in.h"
#include "tools/drawing/painter.h"

namespace headrace::tools {
namespace {

/// These come with every launch or buffer, or say no more than the arrows and the colours do.
bool is_bookkeeping(const Kernel& kernel) {
  static const std::set<std::string_view> names = {"allocate",     "discard",       "prepare",
                                                   "threads",      "share_threads", "map_streams",
                                                   "record_event", "wait_for_event"};
  return names.contains(kernel.name);
}

/// The steps of the run stage that are copies which a plan may skip.
std::set<std::uint32_t> find_skippable_copies(const Program& program) {
  std::set<std::uint32_t> steps;
  for (const PossibleView& view : program.views) {
    steps.insert(program.buffers[view.buffer].writing_step);
  }
  for (const PossibleMove& move : program.moves) {
    steps.insert(program.buffers[move.target_buffer].writing_step);
  }
  return steps;
}

std::span<const Slot> inputs_of(const StageProgram& program, const Step& step) {
  return std::span(program.slots).subspan(step.first_slot, step.input_count);
}

std::span<const Slot> outputs_of(const StageProgram& program, const Step& step) {
  return std::span(program.slots).subspan(step.first_slot + step.input_count, step.output_count);
}

class ProgramPainter final : public Painter {
  using Boxes = std::set<std::size_t>;
  using SlotKey = std::pair<Stage, std::uint32_t>;

  /// By the position of their step in the run stage.
  using RunBoxes = std::map<std::uint32_t, std::size_t>;

  void paint_program(const GraphPart& part, const Program& program) override {
    writers_.clear();

    for (std::size_t index = 0; index < program.inputs.size(); ++index) {
      const ProgramInput& input = program.inputs[index];
      const std::size_t box = add_box({part.inputs[index]->name});
      for (const Slot slot : {input.layout, input.buffer}) {
        writers_[key_of(input.whole.value_or(slot))] = {box};
      }
    }

    const RunBoxes boxes = paint_steps(program, level().group);

    for (const ProgramOutput& output : program.outputs) {
      const std::size_t box = add_box({output.name});
      if (output.final_step) {
        picture().arrows.push_back({boxes.at(*output.final_step), box});
      }
    }
  }

  RunBoxes paint_steps(const Program& program, std::optional<std::size_t> group) {
    for (const Stage stage : {Stage::load, Stage::shape}) {
      for (const Step& step : program.stage(stage).steps) {
        paint_step(program.stage(stage), step, {.stage = stage, .group = group});
      }
    }

    const StageProgram& run = program.stage(Stage::run);
    const std::set<std::uint32_t> skippable_copies = find_skippable_copies(program);
    RunBoxes boxes;

    for (const Step& step : run.steps) {
      const StepDetails& details = run.details[step.index];
      const auto region = std::ranges::find(program.closure_calls, step.index, &ClosureCall::step);
      if (region != program.closure_calls.end()) {
        paint_closure(*region, run, add_group(*region, group), details.lane);
        continue;
      }

      const Picture::Box box{.notes = notes_on(details, skippable_copies.contains(step.index)),
                             .stage = Stage::run,
                             .stream = details.lane,
                             .is_stand_in = details.kernel.name == stand_in_kernel,
                             .group = group};
      if (const std::optional<std::size_t> added = paint_step(run, step, box)) {
        boxes[step.index] = *added;
        add_calls(details, *added);
      }
    }
    return boxes;
  }

  /// Only for the run stage. Equal kernels of the others are merged, so one may serve many nodes.
  static std::vector<std::string> notes_on(const StepDetails& step, bool is_skippable) {
    if (step.choice) {
      return {"whole or in slices"};
    }

    std::vector<std::string> notes;
    if (step.origin != nullptr && !step.origin->nodes.empty()) {
      const std::vector<NodeName>& nodes = step.origin->nodes;
      notes.push_back(nodes.size() == 1
                          ? nodes.front().name
                          : fmt::format("{} + {}", nodes.front().name, nodes.size() - 1));
    }
    if (is_skippable) {
      notes.emplace_back("unless planned away");
    }
    return notes;
  }

  /// The closure stands in place of the step that runs it, so arrows lead through its kernels.
  void paint_closure(const ClosureCall& call, const StageProgram& outer, std::size_t group,
                     std::size_t stream) {
    const std::span<const Slot> inputs = inputs_of(outer, outer.steps[call.step]);
    const std::span<const Slot> outputs = outputs_of(outer, outer.steps[call.step]);
    const Program& closure = *call.program;

    // It has slots of its own, but for those of the load stage.
    std::map<SlotKey, Boxes> enclosing = writers_;
    for (const StageProgram& stage : closure.stages) {
      for (const Capture& capture : stage.captures) {
        writers_[key_of(capture.inner)] = enclosing[key_of(capture.outer)];
      }
    }
    for (std::size_t index = 0; index < closure.inputs.size(); ++index) {
      writers_[key_of(closure.inputs[index].layout)] = enclosing[key_of(inputs.front())];
      writers_[key_of(closure.inputs[index].buffer)] = enclosing[key_of(inputs[index])];
    }

    const std::size_t first_box = picture().boxes.size();
    const RunBoxes boxes = paint_steps(closure, group);
    writers_ = std::move(enclosing);

    for (Picture::Box& box : std::span(picture().boxes).subspan(first_box)) {
      box.stream = box.stage == Stage::run ? stream : 0;
    }
    for (std::size_t index = 0; index < closure.outputs.size(); ++index) {
      writers_[key_of(outputs[ClosureCall::first_output_result + index])] = {
          boxes.at(closure.outputs[index].final_step.value())};
    }
  }

  /// A step that is left out gets no box, and the arrows lead through it.
  std::optional<std::size_t> paint_step(const StageProgram& program, const Step& step,
                                        Picture::Box box) {
    const Kernel& kernel = program.details[step.index].kernel;
    std::optional<std::size_t> added;
    Boxes sources;
    Boxes data_sources;

    for (const Slot slot : inputs_of(program, step)) {
      const Boxes& writers = writers_[key_of(slot)];
      sources.insert(writers.begin(), writers.end());
      if (slot.stage == Stage::run) {
        data_sources.insert(writers.begin(), writers.end());
      }
    }

    if (!is_bookkeeping(kernel)) {
      box.title = kernel.name;
      added = add_box(std::move(box));
      add_arrows(sources, data_sources, *added);
    }

    for (const Slot slot : outputs_of(program, step)) {
      writers_[key_of(slot)] = added ? Boxes{*added} : sources;
    }
    return added;
  }

  /// Nearly every kernel reads the same few shapes. So but for the data of a call, an arrow is left
  /// out where others imply it.
  void add_arrows(const Boxes& sources, const Boxes& data_sources, std::size_t reader) {
    ancestors_.resize(reader + 1);
    std::vector<bool>& ancestors = ancestors_[reader];
    ancestors.resize(reader);

    for (const std::size_t source : sources) {
      const std::vector<bool>& inherited = ancestors_[source];
      std::transform(inherited.begin(), inherited.end(), ancestors.begin(), ancestors.begin(),
                     std::logical_or());
    }
    for (const std::size_t source : sources) {
      if (!ancestors[source] || data_sources.contains(source)) {
        picture().arrows.push_back({source, reader});
      }
      ancestors[source] = true;
    }
  }

  void add_calls(const StepDetails& step, std::size_t box) {
    // A kernel that calls a program sets up an executor for it.
    if (step.kernel.create_outputs == nullptr) {
      return;
    }

    for (const Callee& callee : level().callees) {
      const std::string caller = callee.node == nullptr ? "" : callee.node->describe();
      if (caller == (step.origin == nullptr ? "" : step.origin->description)) {
        picture().calls.push_back({box, callee.group});
      }
    }
  }

  static SlotKey key_of(Slot slot) { return {slot.stage, slot.offset}; }

  /// Of the current program.
  std::map<SlotKey, Boxes> writers_;

  /// Per box, whether each earlier one leads to it.
  std::vector<std::vector<bool>> ancestors_;
};

}  // namespace

std::unique_ptr<Painter> make_program_painter() {
  return std::make_unique<ProgramPainter>();
}

}  // namespace headrace::tools
