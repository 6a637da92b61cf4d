#pragma once

#include <memory>
#include <vector>

#include "lowering/emit/stacked_launch.h"
#include "primitives/primitive.h"
#include "runtime/device/device.h"
#include "runtime/program/kernel.h"

namespace headrace {

struct Halo;

/// A class with the two phases that `primitives/primitive.h` describes, as a pair of kernels.
struct TensorKernel {
  /// Inputs: the parameters, a `TensorKernelSetup`, then the layouts of the inputs and outputs.
  /// Outputs: a `PreparedKernel`, then the workspace's layout if there is one.
  Kernel prepare;

  /// Inputs: the `PreparedKernel`, each input's layout and buffer, each output's layout, and with
  /// ragged rows a `LiveShare`.
  /// Outputs: each output's buffer, then the workspace if there is one.
  Kernel launch;

  /// Optional. From the first output's dense layout, and the parameters, to its stored one.
  Kernel store;

  /// Unless null, it replaces the usual one of the parameters.
  const Halo* halo = nullptr;

  bool has_workspace = false;
  CostRule cost = &cost_of_pass;

  /// Where it runs, and so where it wants its operands.
  Place place = Place::host;
};

struct TensorKernelSetup {
  int threads = 1;
  int input_count = 0;
  CostRule cost = &cost_of_pass;

  /// As in `Operands`. It is this wide to leave no padding, since equal bytes merge constants.
  std::int64_t allows_tf32 = 0;

  const Device* device = nullptr;
};

struct PreparedKernel {
  std::shared_ptr<const void> object;
  std::size_t object_bytes = 0;

  /// What it was made from. They are values of its own frame, or of an earlier one.
  const void* parameters = nullptr;
  const TensorKernelSetup* setup = nullptr;

  std::size_t held_bytes() const { return object_bytes; }
};

namespace detail {

Operands gather_operands(const KernelContext& context, std::vector<const Layout*>& storage);
Launch gather_launch(const KernelContext& context, bool has_workspace);
std::string trace_launch(const KernelContext& context, bool has_workspace);
Cost cost_of_launch(const KernelContext& context, bool has_workspace);

template <class Class>
concept HasWorkspace = requires(const Class& kernel) { kernel.workspace_bytes(); };

template <class Class, class Parameters>
void prepare(const KernelContext& context) {
  std::vector<const Layout*> layouts;
  auto kernel = std::make_shared<const Class>(context.input<Parameters>(0),
                                              gather_operands(context, layouts));

  if constexpr (HasWorkspace<Class>) {
    const auto bytes = static_cast<std::int64_t>(kernel->workspace_bytes());
    context.output<Layout>(1) = Layout::dense(DataType::uint8, {bytes});
  }
  context.output<PreparedKernel>(0) = {std::move(kernel), sizeof(Class),
                                       &context.input<Parameters>(0),
                                       &context.input<TensorKernelSetup>(1)};
}

template <class Class>
void launch(const KernelContext& context) {
  const auto* kernel = static_cast<const Class*>(context.input<PreparedKernel>(0).object.get());
  const Launch operands = gather_launch(context, HasWorkspace<Class>);

  // A kernel that knows of variables asks for the call too. Before the run stage there is none.
  if constexpr (requires { kernel->launch(operands, context.call); }) {
    kernel->launch(operands, context.call);
  } else {
    kernel->launch(operands);
  }
}

template <class Class>
bool reads_blocks(const KernelContext& context, std::size_t buffer, const VariableMemory& memory) {
  const auto* kernel = static_cast<const Class*>(context.input<PreparedKernel>(0).object.get());
  return kernel->reads_blocks(buffer / 2 - 1, context.input<Layout>(buffer - 1), memory);
}

template <class Class>
Cost cost(const KernelContext& context) {
  const Launch launch = gather_launch(context, HasWorkspace<Class>);
  const double share =
      static_cast<double>(launch.share.live) / static_cast<double>(launch.share.capacity);
  const auto [flops, bytes] = cost_of_launch(context, HasWorkspace<Class>);

  [[maybe_unused]] const auto* kernel =
      static_cast<const Class*>(context.input<PreparedKernel>(0).object.get());

  if constexpr (requires { &Class::flops; }) {
    return {kernel->flops() * share, bytes * share};
  } else if constexpr (requires { &Class::share_of_flops; }) {
    return {flops * kernel->share_of_flops(launch), bytes * share};
  } else {
    return {flops * share, bytes * share};
  }
}

}  // namespace detail

template <class Class, class Parameters>
TensorKernel make_tensor_kernel(std::string_view name) {
  TensorKernel kernel{
      .prepare = {"prepare", &detail::prepare<Class, Parameters>},
      .launch = {name, &detail::launch<Class>},
      .has_workspace = detail::HasWorkspace<Class>,
  };

  kernel.launch.trace = [](const KernelContext& context) {
    return detail::trace_launch(context, detail::HasWorkspace<Class>);
  };
  kernel.launch.cost = &detail::cost<Class>;

  if constexpr (requires { &Class::reads_blocks; }) {
    kernel.launch.reads_blocks = &detail::reads_blocks<Class>;
  }
  if constexpr (requires(Parameters given) { Class::stacking(given, Operands()); }) {
    kernel.launch.run_together = [](std::span<const KernelContext> calls, Lockstep& lockstep) {
      launch_stacked(calls, lockstep, stackable_kernel<Class, Parameters>(&detail::launch<Class>));
    };
  }

  if constexpr (requires { Class::stored_layout(Layout()); }) {
    kernel.store = {"stored_layout", [](const KernelContext& context) {
                      context.output<Layout>(0) = Class::stored_layout(context.input<Layout>(0));
                    }};
  } else if constexpr (requires(Parameters given) { Class::stored_layout(Layout(), given); }) {
    kernel.store = {"stored_layout", [](const KernelContext& context) {
                      context.output<Layout>(0) = Class::stored_layout(
                          context.input<Layout>(0), context.input<Parameters>(1));
                    }};
  }
  return kernel;
}

}  // namespace headrace
