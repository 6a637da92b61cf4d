#pragma once

#include "lowering/emit/emitter.h"
#include "runtime/executor.h"

// A nested program is the one way to run a part of a graph on its own: a branch, a loop's body,
// whatever follows a data-dependent shape, or a slice. A `Caller` runs it.
//
// One that is lowered on its own is loaded by `emit_load`, and has a plan cache and an arena. One
// that is a scope of the enclosing `ExecGraph` is a closure, which `ClosureCall` describes.

namespace headrace {

struct NestedProgram {
  std::unique_ptr<LoadedProgram> loaded;

  std::size_t held_bytes() const { return loaded->frame().held_bytes(); }
};

/// Emits the kernel that runs its load stage.
Handle<NestedProgram> emit_load(Emitter& emit, Program program);

/// What one executor of the outer program needs to call a nested one.
class Caller {
 public:
  Caller() = default;
  explicit Caller(const NestedProgram& program);

  /// For the closure that has this plan.
  Caller(const ShapePlan& plan, const Device& device);

  std::span<Tensor> inputs() { return inputs_; }

  /// Before a call, a tensor here is a buffer for that output. After it, each is a result.
  std::span<CallOutput> outputs() { return outputs_; }

  /// Runs as a part of the kernel's own call. Lets go of the inputs, and if it fails, of the
  /// outputs too. The last two are as in `Enclosure`.
  void call(const KernelContext& context, const ShapePlan* plan = nullptr,
            std::byte* arena = nullptr);

  /// A kernel that only runs a nested program, as what it does before and after.
  struct Halves {
    /// Sets the inputs and any buffers. Returns the caller, and the plan if it has one.
    std::pair<Caller*, const ShapePlan*> (*before)(const KernelContext& context);

    void (*after)(Caller& caller, const KernelContext& context);
  };

  /// Such a kernel in several calls, whose nested programs then run in lockstep too.
  static void call_together(std::span<const KernelContext> calls, Lockstep& lockstep,
                            Halves halves);

  Tensor take_output(std::size_t index);

 private:
  explicit Caller(std::unique_ptr<Executor> executor);

  void let_go(bool has_failed) noexcept;

  std::unique_ptr<Executor> executor_;
  std::vector<Tensor> inputs_;
  std::vector<CallOutput> outputs_;
};

/// Makes `kernel` the one that has these `Caller::Halves`.
template <auto Before, auto After>
void run_by_halves(Kernel& kernel) {
  kernel.run = [](const KernelContext& context) {
    const auto [caller, plan] = Before(context);
    caller->call(context, plan);
    After(*caller, context);
  };
  kernel.run_together = [](std::span<const KernelContext> calls, Lockstep& lockstep) {
    Caller::call_together(calls, lockstep, {Before, After});
  };
}

/// The creator of a kernel whose first `Count` inputs are `NestedProgram`s, and whose first `Count`
/// outputs are their `Caller`s.
template <std::size_t Count>
void create_callers(const KernelContext& context) {
  for (std::size_t index = 0; index < Count; ++index) {
    context.output<Caller>(index) = Caller(context.input<NestedProgram>(index));
  }
}

/// The value as a `Tensor` on the host, which has no owner if it lies in the arena or in the
/// caller's memory, or is a part that should not keep the whole alive. A value that is left out is
/// no tensor.
Handle<Tensor> emit_box(Emitter& emit, const LoweredValue& value);

/// The same as a `Tensor` that owns its memory, which is a copy only if the box has no owner.
Handle<Tensor> emit_owned(Emitter& emit, const TensorHandle& tensor);

/// Emits a kernel of the run stage. After the inputs that `call` has, it gets a `Tensor` for each
/// argument, and then inputs that it ignores. After the results that `call` has, it makes
/// `output_count` `Tensor`s, which are returned. They must not borrow from the arguments.
std::vector<LoweredValue> emit_dynamic(Emitter& emit, KernelCall call,
                                       const std::vector<LoweredValue>& arguments,
                                       std::size_t output_count);

/// The same with no `Tensor`s for results.
KernelId emit_with_boxes(Emitter& emit, KernelCall call,
                         const std::vector<LoweredValue>& arguments);

std::vector<LoweredValue> emit_nested_call(Emitter& emit, Program program,
                                           const std::vector<LoweredValue>& arguments);

}  // namespace headrace
