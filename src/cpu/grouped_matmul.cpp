#include "cpu/grouped_matmul.h"

#include <algorithm>

namespace headrace::cpu {

GroupedMatMulKernel::GroupedMatMulKernel(const NoParameters& /*parameters*/,
                                         const Operands& operands)
    : product_({.rows = operands.output().shape[0],
                .depth = operands.input(0).shape[1],
                .columns = operands.output().shape[1]},
               operands.input(1).dtype, Epilogue(PointwiseProgram(), operands), operands.threads),
      matrices_(operands.input(1), product_),
      matrix_words_(operands.input(1).shape.back() / elements_per_word(operands.input(1).dtype)) {}

void GroupedMatMulKernel::launch(const Launch& launch) const {
  const auto* groups = launch.input<std::int64_t>(2);
  const Panels& panels = product_.panels();

  product_.run(launch, [&](const BlockedProduct::Task& task) {
    const std::int64_t* last = groups + task.rows.end();

    for (const std::int64_t* first = groups + task.rows.first; first != last;) {
      const std::int64_t* next = std::upper_bound(first, last, *first);
      BlockedProduct::Task part = task;
      part.rows = {first - groups, next - first};
      part.follows_another = false;

      const float* packed =
          matrices_.panels_at(launch.input<float>(1) + *first * matrix_words_, panels, part);
      product_.multiply(part, 0, packed, [&](Range depth) {
        return product_.left_in_place(part, launch.input<float>(0), panels.depth(), depth);
      });
      first = next;
    }
  });
}

}  // namespace headrace::cpu
