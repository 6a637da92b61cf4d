#pragma once

#include <algorithm>

#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/gemm.h"
#include "primitives/grouped_matmul.h"
#include "primitives/precision.h"

namespace headrace::cpu {

/// The rows are shared out as those of one product, and a task changes matrix where the group does.
template <class Format>
class GroupedMatMulKernel {
 public:
  template <class Parameters>
  GroupedMatMulKernel(const Parameters& parameters, const Operands& operands)
      : gemm_(format_of(parameters, operands), {.rows = operands.output().shape[0]},
              Epilogue(PointwiseProgram(), operands), operands.threads),
        row_stride_(operands.input(0).shape[1] * float_bytes),
        matrix_stride_(byte_strides(operands.input(1), operands.input(1).rank())[0]) {}

  std::size_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const Launch& launch) const {
    const ConstTile rows{launch.input(0), row_stride_, float_bytes};
    const auto* groups = launch.input<std::int64_t>(2);

    gemm_.run(launch, [&](const GemmTask& task) {
      const std::int64_t* last = groups + task.rows.end();

      for (const std::int64_t* first = groups + task.rows.first; first != last;) {
        const std::int64_t* next = std::upper_bound(first, last, *first);
        GemmTask part = task;
        part.rows = {first - groups, next - first};
        part.follows_another = task.follows_another && first[-1] == *first;

        gemm_.multiply(part, 0, launch.input(1) + *first * matrix_stride_,
                       [&](Range depth) { return gemm_.rows_in_place(part, rows, depth); });
        first = next;
      }
    });
  }

 private:
  static Format format_of(const NBitsMatMulParameters& parameters, const Operands& operands) {
    return Format::of_matmul(parameters, operands);
  }

  static FloatGemmFormat format_of(const GroupedMatMulParameters& parameters,
                                   const Operands& operands) {
    if (parameters.is_packed) {
      return FloatGemmFormat::of_matmul({}, operands);
    }

    const Shape& shape = operands.input(1).shape;
    const Strides strides = byte_strides(operands.input(1), shape.size());
    return FloatGemmFormat(
        {shape[1], shape[2], simd::micro_kernel_for(operand_type(parameters.precision, shape[1]))},
        FloatGemmFormat::Unpacked{strides[1], strides[2]});
  }

  Gemm<Format> gemm_;
  std::int64_t row_stride_;
  std::int64_t matrix_stride_;
};

}  // namespace headrace::cpu
