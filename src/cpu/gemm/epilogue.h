#pragma once

#include <array>
#include <optional>
#include <vector>

#include "cpu/gemm/microkernels/post_ops.h"
#include "cpu/pointwise/tile_program.h"

namespace headrace::cpu {

/// What follows the sums of a product or a convolution, whose dense result is taken as a matrix: a
/// bias if there is one, then a pointwise program. As much as can be becomes post-ops that the
/// kernel takes in registers, and the rest is a `TileProgram`. The bits are the same wherever the
/// cut falls.
class Epilogue {
 public:
  /// Room for the bias, and a post-op for each instruction.
  using PostOpStorage = std::array<simd::PostOp, PointwiseProgram::max_instructions + 1>;

  /// `bias` is the position of that optional input, for a primitive that has one.
  Epilogue(const PointwiseProgram& program, const Operands& operands,
           std::optional<std::size_t> bias = std::nullopt);

  /// The post-ops for the whole result, kept in `storage`.
  simd::PostOps post_ops(const Launch& launch, PostOpStorage& storage) const;

  bool has_rest() const { return rest_by_blocks_.has_value(); }

  /// Does what the post-ops leave to a block, in place in the launch's output.
  void run_rest(const Launch& launch, Range rows, Range columns) const;

  /// The same from a block that lies elsewhere. The output may then have any type.
  void run_rest(const Launch& launch, Range rows, Range columns, const ConstTile& sums) const;

  double cycles_per_element() const {
    return 0.1 + (rest_by_blocks_ ? rest_by_blocks_->cycles_per_element() : 0);
  }

 private:
  /// A post-op before it has an address.
  struct PlannedPostOp {
    simd::PostOp::Kind kind;

    /// Of the launch. Without one, the operand is zero.
    std::optional<std::size_t> input;
    std::int64_t row_stride = 0;
  };

  /// Plans the post-ops, and returns what they leave of the program.
  PointwiseProgram plan_post_ops(const PointwiseProgram& program, const Operands& operands,
                                 std::optional<std::size_t> bias);

  static std::optional<PlannedPostOp> plan_post_op(Function function, const Operands& operands,
                                                   std::size_t input);

  std::size_t first_operand_;
  std::int64_t columns_;
  std::int64_t element_bytes_;
  std::vector<PlannedPostOp> post_ops_;

  /// Empty if the post-ops leave nothing. Whole rows run as one range, so that short ones still
  /// fill vectors.
  std::optional<TileProgram> rest_by_blocks_;
  std::optional<TileProgram> rest_by_ranges_;
};

}  // namespace headrace::cpu
