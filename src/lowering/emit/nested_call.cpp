#include "lowering/emit/nested_call.h"

#include <utility>

#include "base/elements.h"
#include "base/scope_exit.h"
#include "runtime/lockstep.h"

namespace headrace {
namespace {

NestedProgram load(const std::shared_ptr<Program>& program, const Device* const& device) {
  return {std::make_unique<LoadedProgram>(std::move(*program), *device)};
}

Tensor box(const Layout& layout, const Buffer& buffer) {
  return {layout.dtype, layout.shape, layout.strides, buffer.address + layout.byte_offset,
          layout.byte_count() < buffer.owned_bytes ? nullptr : buffer.owner};
}

void own_box(const KernelContext& context) {
  context.output<Tensor>(0) = owned(context.input<Tensor>(0));
}

// Programs nest hundreds deep, and a tensor takes some 200 bytes. So temporary ones are kept out of
// the frames that stay on the stack during a nested call.

[[gnu::noinline]] void hand_on_outputs(Caller& caller, const KernelContext& context) {
  for (std::size_t index = 0; index < caller.outputs().size(); ++index) {
    context.output<Tensor>(1 + index) = caller.take_output(index);
  }
}

template <class T>
[[gnu::noinline]] void clear_each(std::vector<T>& items) {
  std::ranges::fill(items, T());
}

[[gnu::noinline]] std::pair<Caller*, const ShapePlan*> pass_inputs(const KernelContext& context) {
  auto& caller = context.output<Caller>(0);

  for (std::size_t index = 0; index < caller.inputs().size(); ++index) {
    caller.inputs()[index] = context.input<Tensor>(1 + index);
  }
  return {&caller, nullptr};
}

Call nested_call(const KernelContext& context) {
  // The caller's streams are for the outermost program's lanes.
  Call call = *context.call;
  call.streams = {};
  return call;
}

bool has_effect(const Program& program) {
  return std::ranges::any_of(program.stage(Stage::run).details,
                             [](const StepDetails& step) { return step.kernel.has_effect; });
}

}  // namespace

Caller::Caller(std::unique_ptr<Executor> executor)
    : executor_(std::move(executor)),
      inputs_(executor_->program().inputs.size()),
      outputs_(executor_->program().outputs.size()) {}

Caller::Caller(const NestedProgram& program)
    : Caller(std::make_unique<Executor>(*program.loaded, Executor::Role::nested)) {}

Caller::Caller(const ShapePlan& plan, const Device& device)
    : Caller(std::make_unique<Executor>(plan.program(), plan.frame().frames(), device,
                                        Executor::Role::nested)) {}

void Caller::call(const KernelContext& context, const ShapePlan* plan, std::byte* arena) {
  bool has_failed = true;
  const ScopeExit ending([&] { let_go(has_failed); });

  executor_->run(inputs_, outputs_, nested_call(context), {plan, &context.frames, arena});
  has_failed = false;
}

void Caller::call_together(std::span<const KernelContext> calls, Lockstep& lockstep,
                           Halves halves) {
  std::vector<Caller*> callers;
  std::vector<Lockstep::Member> members;
  callers.reserve(calls.size());
  members.reserve(calls.size());

  bool has_failed = true;
  const ScopeExit ending([&] {
    for (Caller* caller : callers) {
      caller->let_go(has_failed);
    }
  });

  for (const KernelContext& context : calls) {
    const auto [caller, plan] = halves.before(context);
    callers.push_back(caller);
    members.push_back({caller->executor_.get(),
                       caller->inputs_,
                       caller->outputs_,
                       nested_call(context),
                       {plan, &context.frames}});
  }

  lockstep.run(members);
  for (std::size_t index = 0; index < calls.size(); ++index) {
    halves.after(*callers[index], calls[index]);
  }
  has_failed = false;
}

void Caller::let_go(bool has_failed) noexcept {
  clear_each(inputs_);
  if (has_failed) {
    clear_each(outputs_);
  }
}

Tensor Caller::take_output(std::size_t index) {
  return std::exchange(outputs_[index].tensor, {});
}

Handle<NestedProgram> emit_load(Emitter& emit, Program program) {
  return emit.apply<&load>("load_program",
                           emit.constant(std::make_shared<Program>(std::move(program))),
                           emit.constant(&emit.target().device));
}

Handle<Tensor> emit_box(Emitter& emit, const LoweredValue& value) {
  if (const auto* tensor = std::get_if<TensorHandle>(&value)) {
    const TensorHandle source = emit.bring_to(Place::host, *tensor);
    return emit.apply<&box>("box", source.layout, source.data);
  }
  const auto* dynamic = std::get_if<Handle<Tensor>>(&value);
  return dynamic == nullptr ? emit.constant(Tensor()) : *dynamic;
}

Handle<Tensor> emit_owned(Emitter& emit, const TensorHandle& tensor) {
  return std::get<Handle<Tensor>>(
      emit_dynamic(emit, {.kernel = {"pass_on", &own_box}}, {tensor}, 1).front());
}

KernelId emit_with_boxes(Emitter& emit, KernelCall call,
                         const std::vector<LoweredValue>& arguments) {
  for (const LoweredValue& argument : arguments) {
    call.inputs.push_back(emit_box(emit, argument).id);
  }

  // A box only points into a buffer, so the kernel must be seen to use the buffer as well.
  for (const LoweredValue& argument : arguments) {
    if (const auto* tensor = std::get_if<TensorHandle>(&argument)) {
      call.inputs.push_back(emit.bring_to(Place::host, *tensor).data.id);
    }
  }

  call.earliest_stage = Stage::run;
  return emit.graph().emit(std::move(call));
}

std::vector<LoweredValue> emit_dynamic(Emitter& emit, KernelCall call,
                                       const std::vector<LoweredValue>& arguments,
                                       std::size_t output_count) {
  const std::size_t first = call.results.size();
  call.results.resize(first + output_count, Result::of<Tensor>());
  const KernelId kernel = emit_with_boxes(emit, std::move(call), arguments);

  std::vector<LoweredValue> outputs;
  outputs.reserve(output_count);
  for (std::size_t index = 0; index < output_count; ++index) {
    outputs.emplace_back(emit.graph().result<Tensor>(kernel, first + index));
  }
  return outputs;
}

std::vector<LoweredValue> emit_nested_call(Emitter& emit, Program program,
                                           const std::vector<LoweredValue>& arguments) {
  const std::size_t output_count = program.outputs.size();
  Kernel kernel{"call_program", nullptr, &create_callers<1>, nullptr, has_effect(program)};
  run_by_halves<&pass_inputs, &hand_on_outputs>(kernel);

  return emit_dynamic(emit,
                      {.kernel = kernel,
                       .inputs = {emit_load(emit, std::move(program)).id},
                       .results = {Result::of<Caller>()}},
                      arguments, output_count);
}

}  // namespace headrace
