#include "cpu/gemm/nbits_matmul.h"

namespace headrace::cpu {

NBitsMatMulKernel::NBitsMatMulKernel(const NBitsMatMulParameters& parameters,
                                     const Operands& operands)
    : depth_(operands.input(0).shape.back()),
      gemm_({parameters.format, depth_, operands.output().shape.back(), operands.input(1)},
            {.rows = element_count(
                 axes_between(operands.output().shape, 0, operands.output().rank() - 1))},
            Epilogue(parameters.epilogue, operands), operands.threads) {}

void NBitsMatMulKernel::launch(const Launch& launch) const {
  gemm_.run(launch, [&](const GemmTask& task) {
    gemm_.multiply(task, 0, launch.input(1), [&](Range depth) {
      return gemm_.rows_in_place(task, launch.input<float>(0), depth_, depth);
    });
  });
}

}  // namespace headrace::cpu
