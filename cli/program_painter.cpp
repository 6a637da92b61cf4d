#include <fmt/format.h>

#include <map>
#include <set>

#include "extension/stand_in.h"
#include "painter.h"
#include "runtime/slice_runner.h"

namespace headrace::cli {
namespace {

/// These say no more than the arrows and the colours do.
bool is_bookkeeping(const Kernel& kernel) {
  static const std::set<std::string_view> names = {"allocate", "discard", "map_streams",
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

Stage stage_of(Slot slot) {
  for (std::size_t depth = 0; depth <= max_depth; ++depth) {
    if (slot.frame == frame_index(Stage::run, depth)) {
      return Stage::run;
    }
  }
  return slot.frame == frame_index(Stage::load, 0) ? Stage::load : Stage::shape;
}

class ProgramPainter final : public Painter {
  /// By the position of their step in the run stage.
  using RunBoxes = std::map<std::uint32_t, std::size_t>;

  void paint_program(const Region& region, const Program& program) override {
    writers_.clear();

    for (std::size_t index = 0; index < program.inputs.size(); ++index) {
      const ProgramInput& input = program.inputs[index];
      const std::size_t box = add_box({region.inputs[index]->name});
      for (const Slot slot : {input.layout, input.buffer}) {
        writers_[key_of(input.whole.value_or(slot))] = box;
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
      const auto region = std::ranges::find(program.regions, step.index, &ProgramRegion::step);
      if (region != program.regions.end()) {
        paint_body(*region, run, add_group(*region, group), details.lane);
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

  /// The body stands in place of the step that runs it, so arrows lead through its kernels.
  void paint_body(const ProgramRegion& region, const StageProgram& outer, std::size_t group,
                  std::size_t stream) {
    const std::span<const Slot> inputs = inputs_of(outer, outer.steps[region.step]);
    const std::span<const Slot> outputs = outputs_of(outer, outer.steps[region.step]);

    pass_on(region.plan, region.slice);
    for (const ProgramBuffer& buffer : region.body->buffers) {
      if (buffer.home == ProgramBuffer::Home::input) {
        pass_on(inputs[slices_first_input + buffer.position], buffer.slot);
      }
    }

    const std::size_t first_box = picture().boxes.size();
    const RunBoxes boxes = paint_steps(*region.body, group);

    for (Picture::Box& box : std::span(picture().boxes).subspan(first_box)) {
      box.stream = box.stage == Stage::run ? stream : 0;
    }
    for (std::size_t index = 0; index < region.body->outputs.size(); ++index) {
      writers_[key_of(outputs[slices_first_output + index])] =
          boxes.at(region.body->outputs[index].final_step.value());
    }
  }

  /// Bodies side by side use the same slots, so what an earlier one has left must go.
  void pass_on(Slot from, Slot to) {
    writers_.erase(key_of(to));
    if (const auto found = writers_.find(key_of(from)); found != writers_.end()) {
      writers_.emplace(key_of(to), found->second);
    }
  }

  std::optional<std::size_t> paint_step(const StageProgram& program, const Step& step,
                                        Picture::Box box) {
    const Kernel& kernel = program.details[step.index].kernel;
    if (is_bookkeeping(kernel)) {
      return std::nullopt;
    }

    box.title = kernel.name;
    const std::size_t added = add_box(std::move(box));

    add_arrows(inputs_of(program, step), added);
    for (const Slot slot : outputs_of(program, step)) {
      writers_[key_of(slot)] = added;
    }
    return added;
  }

  /// An arrow from an earlier stage is left out where two others imply it. Each launch reads the
  /// layouts that it was prepared with, for one.
  void add_arrows(std::span<const Slot> inputs, std::size_t reader) {
    std::map<std::size_t, Stage> sources;
    for (const Slot slot : inputs) {
      if (const auto found = writers_.find(key_of(slot)); found != writers_.end()) {
        sources[found->second] = std::max(sources[found->second], stage_of(slot));
        sources_[reader].insert(found->second);
      }
    }

    for (const auto& [source, stage] : sources) {
      const auto reads_it = [&, source = source](const auto& other) {
        return sources_[other.first].contains(source);
      };
      if (stage == Stage::run || std::ranges::none_of(sources, reads_it)) {
        picture().arrows.push_back({source, reader});
      }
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

  using SlotKey = std::pair<std::uint8_t, std::uint32_t>;

  static SlotKey key_of(Slot slot) { return {slot.frame, slot.offset}; }

  /// Of the current program.
  std::map<SlotKey, std::size_t> writers_;

  /// Per box, those whose results it reads.
  std::map<std::size_t, std::set<std::size_t>> sources_;
};

}  // namespace

std::unique_ptr<Painter> make_program_painter() {
  return std::make_unique<ProgramPainter>();
}

}  // namespace headrace::cli
