#include "cpu/pointwise.h"

namespace headrace::cpu {

PointwiseKernel::PointwiseKernel(const PointwiseProgram& program, const Operands& operands)
    : program_(program, operands.inputs, operands.output().shape, TileProgram::Parts::ranges),
      elements_(operands.output().element_count(), program_.cycles_per_element(), operands.threads,
                cache_line_bytes) {}

void PointwiseKernel::launch(const Launch& launch) const {
  elements_.run([&](Range elements, int /*slot*/) {
    program_.run_range(elements, launch.inputs, launch.output());
  });
}

}  // namespace headrace::cpu
