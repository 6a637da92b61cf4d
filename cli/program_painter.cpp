#include <fmt/format.h>

#include <map>
#include <set>

#include "extension/stand_in.h"
#include "painter.h"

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

class ProgramPainter final : public Painter {
  void paint_program(const Region& region, const Program& program) override {
    writers_.clear();
    skippable_copies_ = find_skippable_copies(program);

    for (std::size_t index = 0; index < program.inputs.size(); ++index) {
      const ProgramInput& input = program.inputs[index];
      const std::size_t box = add_box({region.inputs[index]->name});
      for (const Slot slot : {input.layout, input.buffer}) {
        writers_[key_of(input.whole.value_or(slot))] = box;
      }
    }

    std::map<std::uint32_t, std::size_t> run_boxes;
    for (const Stage stage : {Stage::load, Stage::shape, Stage::run}) {
      for (const Step& step : program.stage(stage).steps) {
        if (!is_bookkeeping(program.stage(stage).details[step.index].kernel)) {
          run_boxes[step.index] = paint_step(program.stage(stage), stage, step);
        }
      }
    }

    for (const ProgramOutput& output : program.outputs) {
      const std::size_t box = add_box({output.name});
      if (output.final_step) {
        picture().arrows.push_back({run_boxes.at(*output.final_step), box});
      }
    }
  }

  std::size_t paint_step(const StageProgram& program, Stage stage, const Step& step) {
    const StepDetails& details = program.details[step.index];
    Picture::Box box{.title = std::string(details.kernel.name),
                     .stage = stage,
                     .stream = details.lane,
                     .is_stand_in = stage == Stage::run && details.kernel.name == stand_in_kernel};

    // Equal kernels of the earlier stages are merged, so one may serve many nodes.
    if (stage == Stage::run && details.origin != nullptr && !details.origin->nodes.empty()) {
      const std::vector<NodeName>& nodes = details.origin->nodes;
      box.notes.push_back(nodes.size() == 1
                              ? nodes.front().name
                              : fmt::format("{} + {}", nodes.front().name, nodes.size() - 1));
    }
    if (stage == Stage::run && skippable_copies_.contains(step.index)) {
      box.notes.emplace_back("unless planned away");
    }
    const std::size_t added = add_box(std::move(box));

    const std::span slots = std::span(program.slots).subspan(step.first_slot);
    add_arrows(slots.first(step.input_count), added);
    for (const Slot slot : slots.subspan(step.input_count, step.output_count)) {
      writers_[key_of(slot)] = added;
    }

    if (stage == Stage::run && details.kernel.create_outputs != nullptr) {
      add_calls(details, added);
    }
    return added;
  }

  /// An arrow from an earlier stage is left out where two others imply it. Each launch reads the
  /// layouts that it was prepared with, for one.
  void add_arrows(std::span<const Slot> inputs, std::size_t reader) {
    std::map<std::size_t, Stage> sources;
    for (const Slot slot : inputs) {
      if (const auto found = writers_.find(key_of(slot)); found != writers_.end()) {
        sources[found->second] = std::max(sources[found->second], slot.stage);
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
    for (const Callee& callee : level().callees) {
      const std::string caller = callee.node == nullptr ? "" : callee.node->describe();
      if (caller == (step.origin == nullptr ? "" : step.origin->description)) {
        picture().calls.push_back({box, callee.group});
      }
    }
  }

  using SlotKey = std::pair<Stage, std::uint32_t>;

  static SlotKey key_of(Slot slot) { return {slot.stage, slot.offset}; }

  /// Of the current program.
  std::map<SlotKey, std::size_t> writers_;
  std::set<std::uint32_t> skippable_copies_;

  /// Per box, those whose results it reads.
  std::map<std::size_t, std::set<std::size_t>> sources_;
};

}  // namespace

std::unique_ptr<Painter> make_program_painter() {
  return std::make_unique<ProgramPainter>();
}

}  // namespace headrace::cli
