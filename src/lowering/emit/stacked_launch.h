#pragma once

#include <concepts>
#include <functional>

#include "primitives/stacking.h"
#include "runtime/program/kernel.h"

// The launches of one step in several calls, as one launch. Their samples are copied into dense
// operands, the kernel is prepared for those, and each call gets its part of the results.

namespace headrace {

/// What that needs of a kernel's class.
struct StackableKernel {
  /// Takes the workspace's size, and copies the samples in.
  using Gather = std::function<Launch(std::size_t)>;

  std::optional<Stacking> (*stacking)(const void* parameters, const Operands& operands);
  bool (*are_equal)(const void* parameters, const void* others);
  void (*launch)(const void* parameters, const Operands& operands, const Gather& gather);
  KernelFunction launch_alone;
};

/// A `Kernel::run_together`. Calls that cannot be stacked with any other launch in turn.
void launch_stacked(std::span<const KernelContext> calls, Lockstep& lockstep,
                    const StackableKernel& kernel);

/// `Class` has a workspace.
template <class Class, class Parameters>
constexpr StackableKernel stackable_kernel(KernelFunction launch_alone) {
  return {
      [](const void* parameters, const Operands& operands) {
        return Class::stacking(*static_cast<const Parameters*>(parameters), operands);
      },
      [](const void* parameters, const void* others) {
        if constexpr (std::equality_comparable<Parameters>) {
          return parameters == others || *static_cast<const Parameters*>(parameters) ==
                                             *static_cast<const Parameters*>(others);
        } else {
          return parameters == others;
        }
      },
      [](const void* parameters, const Operands& operands, const StackableKernel::Gather& gather) {
        const Class kernel(*static_cast<const Parameters*>(parameters), operands);
        kernel.launch(gather(kernel.workspace_bytes()));
      },
      launch_alone};
}

}  // namespace headrace
