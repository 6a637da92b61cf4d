#include "runtime/plans/slice_runner.h"

#include <fmt/format.h>

#include "runtime/plans/shape_plan.h"
#include "runtime/plans/slice_plan.h"

namespace headrace {
namespace {

void run_slice(const void* shared, std::int64_t index, int slot) {
  const auto& context = *static_cast<const KernelContext*>(shared);
  const auto& slices = context.input<SlicePlan>(0);
  const ShapePlan& plan = *slices.kinds[slices.kind_of_slice[index]].plan;

  Frame& frame = *context.output<SliceFrames>(0).slots[slot];
  frame.enter(context.frames);
  frame.use(plan.frame());

  const std::size_t operand_count = slices.rule->operands.size();
  const std::size_t input_count = operand_count - plan.program().outputs.size();
  const std::int64_t* offsets = &slices.byte_offsets[index * operand_count];

  std::byte* arena = context.output<Buffer>(slices_workspace).address + slot * slices.arena_bytes;
  frame.use_redzones(plan.memory().redzones, arena);

  const auto start_of = [&](const Placement& placement) {
    const std::size_t position = placement.position;
    switch (placement.home) {
      case ProgramBuffer::Home::input:
        return context.input<Buffer>(slices_first_input + position).address + offsets[position];
      case ProgramBuffer::Home::output:
        return context.output<Buffer>(slices_first_output + position).address +
               offsets[input_count + position];
      default:
        return arena;
    }
  };
  set_addresses(plan.program(), plan.memory(), frame.frames(), start_of);

  frame.run(plan.steps(), *context.call);
  frame.release();
}

void run_slices(const KernelContext& context) {
  const auto& slices = context.input<SlicePlan>(0);
  auto& slots = context.output<SliceFrames>(0).slots;

  while (std::ssize(slots) < slices.window) {
    auto frame =
        std::make_unique<Frame>(slices.kinds[0].plan->program(), Stage::run, context.frames);
    frame->create_outputs();
    slots.push_back(std::move(frame));
  }
  slices.rule->settings->parallel_for(slices.count, slices.window, &run_slice, &context);
}

std::string trace_slices(const KernelContext& context) {
  const auto& slices = context.input<SlicePlan>(0);
  return fmt::format("{} x {} of {} {}, {} in flight", slices.count, slices.size, slices.extent,
                     slices.rule->kind, slices.window);
}

}  // namespace

const Kernel slices_kernel{"slices", &run_slices, nullptr, &trace_slices};

}  // namespace headrace
