#include "cpu/gemm/matmul.h"

#include <array>

namespace headrace::cpu {
namespace {

enum Operand : std::uint8_t { left, right };

/// Over the batch axes and the rows.
LoopNest row_loops(const Operands& operands) {
  const Layout& output = operands.output();
  const std::size_t batch_rank = output.rank() - 2;

  std::array strides = {byte_strides(operands.input(left), batch_rank + 1, 1),
                        byte_strides(operands.input(right), batch_rank, 1)};
  strides[right].push_back(0);
  return {axes_between(output.shape, 0, batch_rank + 1), strides};
}

std::int64_t matrix_count(const Layout& packed) {
  return element_count(axes_between(packed.shape, 0, packed.rank() - 1));
}

}  // namespace

PackedMatrices::PackedMatrices(const Layout& stored, Gemm<FloatGemmFormat>& gemm)
    : are_dense_(PackMatrixKernel::leaves_dense(matrix_count(stored), gemm.format().panels())) {
  if (are_dense_) {
    gemm.reserve_scratch(gemm.format().panels().word_count() * float_bytes);
  }
}

const float* PackedMatrices::panels_at(const float* stored, const Panels& panels,
                                       const GemmTask& task) const {
  if (!are_dense_) {
    return stored;
  }

  const ConstTile matrix{reinterpret_cast<const std::byte*>(stored),
                         panels.columns().total() * float_bytes, float_bytes};
  panels.pack(0, matrix, task.scratch());
  return task.scratch();
}

MatMulKernel::MatMulKernel(const MatMulParameters& parameters, const Operands& operands)
    : matrices_(row_loops(operands)),
      rows_(matrices_.innermost().strides[right] == 0 ? matrices_.take_innermost()
                                                      : LoopNest::Axis()),
      gemm_({operands.input(left).shape.back(), operands.output().shape.back(),
             operands.input(right).dtype},
            {.matrices = matrices_.count(), .rows = rows_.size},
            Epilogue(parameters.epilogue, operands), operands.threads),
      right_(operands.input(right), gemm_) {}

void MatMulKernel::launch(const Launch& launch) const {
  gemm_.run(launch, [&](const GemmTask& task) {
    const LoopNest::Offsets offsets = matrices_.offsets_at(task.matrix);
    const float* rows = launch.input<float>(left) + offsets[left] / float_bytes;
    const float* packed = right_.panels_at(
        launch.input<float>(right) + offsets[right] / float_bytes, gemm_.format().panels(), task);

    gemm_.multiply(task, 0, packed, [&](Range depth) {
      return gemm_.rows_in_place(task, rows, rows_.strides[left] / float_bytes, depth);
    });
  });
}

}  // namespace headrace::cpu
