#include "cpu/pointwise/pointwise.h"

namespace headrace::cpu {
namespace {

/// A program writes densely, so it sees all axes in the order of the output's.
TileProgram in_memory_order(const PointwiseProgram& program, const Operands& operands) {
  const Layout& output = operands.output();
  if (output.is_dense()) {
    return {program, operands.inputs, output.shape, TileProgram::Parts::ranges};
  }

  const PerAxis<std::int64_t> order = memory_order(output);
  std::array<Layout, PointwiseProgram::max_inputs> views;
  std::array<const Layout*, PointwiseProgram::max_inputs> addresses{};

  for (std::size_t index = 0; index < operands.inputs.size(); ++index) {
    views[index] = permuted(broadcast_to(operands.input(index), output.shape), order);
    addresses[index] = &views[index];
  }
  return {program,
          {addresses.data(), operands.inputs.size()},
          permuted(output, order).shape,
          TileProgram::Parts::ranges};
}

}  // namespace

PointwiseKernel::PointwiseKernel(const PointwiseProgram& program, const Operands& operands)
    : program_(in_memory_order(program, operands)),
      elements_(operands.output().element_count(), program_.cycles_per_element(), operands.threads,
                cache_line_bytes) {}

void PointwiseKernel::launch(const Launch& launch) const {
  elements_.within(launch.share).run([&](Range elements, int /*slot*/) {
    program_.run_range(elements, launch.inputs, launch.output());
  });
}

}  // namespace headrace::cpu
