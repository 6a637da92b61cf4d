#include "lowering/nested_call.h"

#include "base/elements.h"
#include "runtime/executor.h"

namespace headrace {
namespace {

struct NestedProgram {
  std::unique_ptr<LoadedProgram> loaded;

  std::size_t held_bytes() const { return loaded->frame().held_bytes(); }
};

/// What one executor of the outer program needs to call the inner one.
struct Caller {
  std::unique_ptr<Executor> executor;
  std::vector<Tensor> inputs;
  std::vector<CallOutput> outputs;
};

NestedProgram load(const std::shared_ptr<Program>& program, const Device* const& device) {
  return {std::make_unique<LoadedProgram>(std::move(*program), *device)};
}

void create_caller(const KernelContext& context) {
  const LoadedProgram& loaded = *context.input<NestedProgram>(0).loaded;

  context.output<Caller>(0) = {std::make_unique<Executor>(loaded),
                               std::vector<Tensor>(loaded.program().inputs.size()),
                               std::vector<CallOutput>(loaded.program().outputs.size())};
}

void call(const KernelContext& context) {
  auto& caller = context.output<Caller>(0);

  for (std::size_t index = 0; index < caller.inputs.size(); ++index) {
    caller.inputs[index] = tensor_at(context.input<Layout>(1 + 2 * index),
                                     context.input<Buffer>(2 + 2 * index).address);
  }

  // A call that failed may have left results behind, which must not pass for the caller's buffers.
  std::ranges::fill(caller.outputs, CallOutput());
  caller.executor->run(caller.inputs, caller.outputs);

  for (std::size_t index = 0; index < caller.outputs.size(); ++index) {
    context.output<Tensor>(1 + index) = std::move(caller.outputs[index].tensor);
  }
}

}  // namespace

std::vector<Handle<Tensor>> emit_nested_call(Emitter& emit, Program program,
                                             const std::vector<TensorHandle>& inputs) {
  const std::size_t output_count = program.outputs.size();
  const Handle<NestedProgram> loaded = emit.apply<&load>(
      "load_program", emit.constant(std::make_shared<Program>(std::move(program))),
      emit.constant(&emit.target().device));

  KernelCall request{.kernel = {"call_program", &call, &create_caller},
                     .inputs = {loaded.id},
                     .results = {Result::of<Caller>()},
                     .earliest_stage = Stage::run};
  for (const TensorHandle& input : inputs) {
    request.inputs.insert(request.inputs.end(), {input.layout.id, input.data.id});
  }
  request.results.resize(1 + output_count, Result::of<Tensor>());
  const KernelId kernel = emit.graph().emit(std::move(request));

  std::vector<Handle<Tensor>> outputs;
  for (std::size_t index = 0; index < output_count; ++index) {
    outputs.push_back(emit.graph().result<Tensor>(kernel, 1 + index));
  }
  return outputs;
}

}  // namespace headrace
