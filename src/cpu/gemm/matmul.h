#pragma once

#include <algorithm>
#include <array>

#include "cpu/gemm/gemm.h"
#include "cpu/tiles/loop_nest.h"
#include "primitives/stacking.h"

namespace headrace::cpu {

/// Matmul in any number format that has an `of_matmul`. Batch axes broadcast.
template <class Format>
class MatMulKernel {
 public:
  template <class Parameters>
  MatMulKernel(const Parameters& parameters, const Operands& operands)
      : MatMulKernel(Format::of_matmul(parameters, operands), parameters.epilogue, operands) {}

  MatMulKernel(const Format& format, const PointwiseProgram& epilogue, const Operands& operands)
      : loops_(operands),
        gemm_(format, {.matrices = loops_.matrices.count(), .rows = loops_.rows.size},
              Epilogue(epilogue, operands), operands.threads) {}

  template <class Parameters>
  static std::optional<Stacking> stacking(const Parameters& parameters, const Operands& operands) {
    // A packed matrix has one axis, and any before it are a batch.
    if (operands.input(right).rank() != 1) {
      return std::nullopt;
    }

    std::optional stacking =
        Stacking::of_product(operands, std::ssize(operands.input(left).shape) - 1,
                             std::ssize(operands.output().shape) - 1,
                             parameters.epilogue.without_operands(operands.inputs).size());

    // Rows of bytes bring their zero points.
    if (stacking && operands.input(left).dtype != DataType::float32) {
      stacking->broadcast_inputs |= 1U << 2;
    }
    return stacking;
  }

  std::size_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const Launch& launch) const {
    const std::int64_t matrices = loops_.matrices.count();
    const std::int64_t live_rows = launch.share.of(matrices * loops_.rows.size);

    const auto multiply = [&](const GemmTask& task) {
      if (task.matrix * loops_.rows.size + task.rows.first >= live_rows) {
        return;
      }
      const LoopNest::Offsets offsets = loops_.matrices.offsets_at(task.matrix);

      std::array<ConstTile, count> tiles;
      for (std::size_t index = 0; index < count; ++index) {
        const ConstTile whole{launch.input(index) + offsets[index], loops_.rows.strides[index],
                              loops_.column_strides[index]};
        tiles[index] = index == left ? whole : whole.from(task.rows.first, 0);
      }

      gemm_.multiply(task, 0, Format::right_of(tiles.data()),
                     [&](Range depth) { return gemm_.rows_in_place(task, tiles[left], depth); });
    };

    if (matrices == 1 && live_rows < loops_.rows.size) {
      gemm_.run(launch, live_rows, multiply);
    } else {
      gemm_.run(launch, multiply);
    }
  }

 private:
  static constexpr std::size_t count = Format::operand_count;

  /// The operands come in pairs: one for the left side, and one for the right.
  enum Side : std::uint8_t { left, right };

  /// Batch axes along which the right side stays the same count as rows, where strides allow.
  struct Loops {
    explicit Loops(const Operands& operands) {
      const Shape& shape = operands.output().shape;
      const std::size_t rank = std::max<std::size_t>(shape.size(), 2);

      std::array<Strides, count> strides;
      for (std::size_t index = 0; index < count; ++index) {
        strides[index] = byte_strides(operands.input(index), index == right ? rank - 1 : rank);
        column_strides[index] = strides[index].back();
      }

      // A packed matrix has one axis, in place of the rows and the columns.
      strides[right].back() = 0;
      column_strides[left] = static_cast<std::int64_t>(size_of(operands.input(left).dtype));
      matrices = LoopNest(axes_between(shape, 0, shape.size() - 1), strides);

      bool stays = true;
      for (std::size_t index = right; index < count; index += 2) {
        stays = stays && matrices.innermost().strides[index] == 0;
      }
      rows = stays ? matrices.take_innermost() : LoopNest::Axis();
    }

    LoopNest matrices;
    LoopNest::Axis rows;
    std::array<std::int64_t, count> column_strides{};
  };

  Loops loops_;
  Gemm<Format> gemm_;
};

}  // namespace headrace::cpu
