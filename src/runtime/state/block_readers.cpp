#include "runtime/state/block_readers.h"

#include <algorithm>

namespace headrace {
namespace {

/// Whether the step is the one that appends to that input.
bool extends(const Program& program, const Step& step, std::size_t input) {
  return std::ranges::any_of(program.outputs, [&](const ProgramOutput& output) {
    return output.final_step == step.index && output.growth && output.growth->input == input;
  });
}

}  // namespace

void BlockReaders::find_buffers(const ShapePlan& plan) {
  const std::vector<Placement>& placements = plan.memory().placements;
  buffers_.clear();

  // A buffer further inside a variable is a piece that is being appended.
  for (std::size_t index = 0; index < placements.size(); ++index) {
    const Placement& placement = placements[index];
    if (placement.home != ProgramBuffer::Home::input || placement.offset > 0) {
      continue;
    }

    const auto found = std::ranges::find(variables_, placement.position, &Variable::input);
    if (found != variables_.end()) {
      buffers_.emplace_back(plan.program().buffers[index].slot.offset, &*found);
    }
  }
  std::ranges::sort(buffers_);
}

void BlockReaders::unshare_for(const ShapePlan& plan) {
  if (variables_.empty()) {
    return;
  }
  find_buffers(plan);

  const StageProgram& stage = plan.program().stage(Stage::run);
  for (const Step& step : plan.steps()) {
    const KernelContext context{plan.frame().frames(), &stage.slots[step.first_slot],
                                step.input_count, step.output_count};
    const auto reads_blocks = stage.details[step.index].kernel.reads_blocks;

    // The step that appends does not read the old positions, unless it is given them twice.
    bool has_appended = false;

    for (std::size_t index = 0; index < step.input_count; ++index) {
      const Slot slot = context.slots[index];
      const auto buffer = std::ranges::lower_bound(buffers_, slot.offset, {},
                                                   &decltype(buffers_)::value_type::first);
      if (slot.stage != Stage::run || buffer == buffers_.end() || buffer->first != slot.offset) {
        continue;
      }

      const auto [input, memory] = *buffer->second;
      if (reads_blocks != nullptr && reads_blocks(context, index, *memory)) {
        continue;
      }
      if (!extends(plan.program(), step, input) || std::exchange(has_appended, true)) {
        memory->unshare();
      }
    }
  }
}

VariableMemory* BlockReaders::find(const std::byte* address) const {
  const auto found = std::ranges::find_if(
      variables_, [&](const Variable& variable) { return variable.memory->begins_at(address); });
  return found == variables_.end() ? nullptr : found->memory;
}

}  // namespace headrace
