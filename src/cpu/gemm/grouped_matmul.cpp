#include "cpu/gemm/grouped_matmul.h"

#include <algorithm>

#include "cpu/tiles/loop_nest.h"
#include "primitives/precision.h"

namespace headrace::cpu {

GroupedMatMulKernel::GroupedMatMulKernel(const GroupedMatMulParameters& parameters,
                                         const Operands& operands)
    : gemm_({operands.input(0).shape[1], operands.output().shape[1],
             operand_type(parameters.precision, operands.input(0).shape[1])},
            {.rows = operands.output().shape[0]}, Epilogue(PointwiseProgram(), operands),
            operands.threads),
      matrix_strides_(byte_strides(operands.input(1), operands.input(1).rank())) {
  if (parameters.is_packed) {
    packed_.emplace(operands.input(1), gemm_);
  } else {
    gemm_.reserve_scratch(gemm_.format().panels().word_count() * float_bytes);
  }
}

const float* GroupedMatMulKernel::panels_for(const GemmTask& part) const {
  const Panels& panels = gemm_.format().panels();
  const std::int64_t group = part.launch.input<std::int64_t>(2)[part.rows.first];
  const std::byte* matrix = part.launch.input(1) + group * matrix_strides_[0];

  if (packed_) {
    return packed_->panels_at(reinterpret_cast<const float*>(matrix), panels, part);
  }

  if (!part.follows_another) {
    for (std::int64_t panel = part.panels.first; panel < part.panels.end(); ++panel) {
      panels.pack(panel, {matrix, matrix_strides_[1], matrix_strides_[2]}, part.scratch());
    }
  }
  return part.scratch();
}

void GroupedMatMulKernel::launch(const Launch& launch) const {
  const auto* groups = launch.input<std::int64_t>(2);
  const Panels& panels = gemm_.format().panels();

  gemm_.run(launch, [&](const GemmTask& task) {
    // Then this thread's last task had the rows just before, and all the panels too.
    const bool continues = task.follows_another && task.panels.count == panels.count();
    const std::int64_t* last = groups + task.rows.end();

    for (const std::int64_t* first = groups + task.rows.first; first != last;) {
      const std::int64_t* next = std::upper_bound(first, last, *first);
      GemmTask part = task;
      part.rows = {first - groups, next - first};
      part.follows_another = continues && first[-1] == *first;

      gemm_.multiply(part, 0, panels_for(part), [&](Range depth) {
        return gemm_.rows_in_place(part, launch.input<float>(0), panels.depth(), depth);
      });
      first = next;
    }
  });
}

}  // namespace headrace::cpu
