#include "lowering/emit/tensor_kernel.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/memory_budget.h"
#include "lowering/emit/launch_arguments.h"

namespace headrace::detail {
namespace {

using Layouts = std::vector<const Layout*>;

/// Leaves out the optional operands that the node lacks.
std::string list_given(const Layouts& layouts) {
  std::vector<std::string> texts;
  for (const Layout* layout : layouts) {
    if (layout->dtype != DataType::undefined) {
      texts.push_back(to_string(*layout));
    }
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

/// Generous, since attention reads masks and shared heads as very large views.
constexpr std::int64_t repeated_elements_per_byte = 64;

/// An empty tensor takes no memory, and a view that repeats elements takes little. So nothing else
/// bounds their sizes, and with them a kernel's loops and tables.
void bound_sizes(const Layout& layout) {
  const std::int64_t count = layout.element_count();

  if (count == 0) {
    std::int64_t count_without_zeros = 1;
    for (const std::int64_t size : layout.shape) {
      count_without_zeros *= std::max<std::int64_t>(size, 1);
    }
    MemoryBudget::require_room(count_without_zeros, 1);
  } else if (count > layout.spanned_elements()) {
    MemoryBudget::require_room(count / repeated_elements_per_byte, 1);
  }
}

}  // namespace

Operands gather_operands(const KernelContext& context, std::vector<const Layout*>& storage) {
  storage.reserve(context.input_count);
  for (std::size_t index = 2; index < context.input_count; ++index) {
    storage.push_back(&context.input<Layout>(index));
    bound_sizes(*storage.back());
  }

  const auto& setup = context.input<TensorKernelSetup>(1);
  const std::span layouts(storage);
  return {layouts.first(setup.input_count), layouts.subspan(setup.input_count), setup.threads,
          setup.allows_tf32 != 0, setup.device};
}

Launch gather_launch(const KernelContext& context, bool has_workspace) {
  const LaunchArguments arguments(context, has_workspace);
  const std::span inputs(context.addresses, arguments.input_count());
  const std::span outputs(context.addresses + inputs.size(), arguments.output_count());

  for (std::size_t index = 0; index < inputs.size(); ++index) {
    inputs[index] = arguments.input_address(index);
  }
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    outputs[index] = arguments.output_address(index);
  }

  return {inputs, outputs, has_workspace ? context.output<Buffer>(outputs.size()).address : nullptr,
          context.stream, arguments.share()};
}

std::string trace_launch(const KernelContext& context, bool has_workspace) {
  const auto [inputs, outputs] = LaunchArguments(context, has_workspace).layouts();
  return fmt::format("{} -> {}", list_given(inputs), list_given(outputs));
}

Cost cost_of_launch(const KernelContext& context, bool has_workspace) {
  const auto [inputs, outputs] = LaunchArguments(context, has_workspace).layouts();
  const Launch launch = gather_launch(context, has_workspace);
  Cost cost = context.input<PreparedKernel>(0).setup->cost({inputs, outputs});

  // What the plan has put into the output already is neither read nor written.
  for (std::size_t index = 0; index < inputs.size() && !outputs.empty(); ++index) {
    const std::byte* address = launch.input(index);
    if (address >= launch.output() && address < launch.output() + outputs[0]->byte_count()) {
      cost.bytes = std::max(0.0, cost.bytes - 2 * distinct_bytes(*inputs[index]));
    }
  }
  return cost;
}

}  // namespace headrace::detail
