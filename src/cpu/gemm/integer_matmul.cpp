#include "cpu/gemm/integer_matmul.h"

#include <array>

namespace headrace::cpu {

IntegerMatMulKernel::Loops::Loops(const Operands& operands) {
  using Operand = ByteGemmFormat::Operand;
  const Layout& output = operands.output();
  const std::size_t batch_rank = output.rank() - 2;

  std::array strides = {byte_strides(operands.input(Operand::left), batch_rank + 1, 1),
                        byte_strides(operands.input(Operand::right), batch_rank, 1),
                        byte_strides(operands.input(Operand::left_zero_points), output.rank()),
                        byte_strides(operands.input(Operand::right_zero_points), output.rank())};
  strides[Operand::right].push_back(0);
  zero_point_stride = strides[Operand::right_zero_points].back();

  matrices = LoopNest(axes_between(output.shape, 0, batch_rank + 1), strides);
  const LoopNest::Offsets& innermost = matrices.innermost().strides;
  if (innermost[Operand::right] == 0 && innermost[Operand::right_zero_points] == 0) {
    rows = matrices.take_innermost();
  }
}

IntegerMatMulKernel::IntegerMatMulKernel(const MatMulParameters& parameters,
                                         const Operands& operands,
                                         const simd::IntegerMicroKernel& micro_kernel)
    : loops_(operands),
      gemm_({IntegerPanels(operands.input(0).shape.back(), operands.output().shape.back()),
             parameters.epilogue, operands, micro_kernel},
            {.matrices = loops_.matrices.count(), .rows = loops_.rows.size},
            Epilogue(parameters.epilogue, operands), operands.threads) {}

void IntegerMatMulKernel::launch(const Launch& launch) const {
  using Operand = ByteGemmFormat::Operand;

  gemm_.run(launch, [&](const GemmTask& task) {
    const LoopNest::Offsets offsets = loops_.matrices.offsets_at(task.matrix);
    const auto tile_of = [&](Operand operand, std::int64_t column_stride = 0) {
      return ConstTile{launch.input(operand) + offsets[operand], loops_.rows.strides[operand],
                       column_stride}
          .from(task.rows.first, 0);
    };

    const auto for_each_row = [&](const auto& visit) {
      for (std::int64_t row = 0; row < task.rows.count; ++row) {
        visit({tile_of(Operand::left).row<std::uint8_t>(row),
               *tile_of(Operand::left_zero_points).row<std::uint8_t>(row)});
      }
    };
    gemm_.multiply(task, 0,
                   {tile_of(Operand::right).row<std::int32_t>(0),
                    tile_of(Operand::right_zero_points, loops_.zero_point_stride)},
                   [&](Range /*depth*/) { return GemmRows<decltype(for_each_row)>{for_each_row}; });
  });
}

}  // namespace headrace::cpu
