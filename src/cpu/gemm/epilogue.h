#pragma once

#include <array>
#include <optional>
#include <vector>

#include "cpu/gemm/microkernels/post_ops.h"
#include "cpu/pointwise/tile_program.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// What follows the sums of a product or a convolution, whose dense result is taken as a matrix: a
/// bias if there is one, then a pointwise program. As much as can be becomes post-ops that the
/// kernel takes in registers, and the rest is a `TileProgram`. The bits are the same wherever the
/// cut falls.
///
/// A kernel whose first input is bytes has a `Finisher`, and so gets the post-ops of quantization.
class Epilogue {
 public:
  /// Room for the bias, and two post-ops for each instruction.
  using PostOpStorage = std::array<simd::PostOp, 2 * PointwiseProgram::max_instructions + 1>;

  /// `bias` is the position of that optional input, for a primitive that has one.
  Epilogue(const PointwiseProgram& program, const Operands& operands,
           std::optional<std::size_t> bias = std::nullopt);

  /// That of a convolution of floats has a bias, and that of bytes none.
  Epilogue(const ConvolutionParameters& parameters, const Operands& operands)
      : Epilogue(parameters.epilogue, operands,
                 operands.input(0).dtype == DataType::float32
                     ? std::optional<std::size_t>(ConvolutionInput::bias)
                     : std::nullopt) {}

  /// The post-ops for the whole result, kept in `storage`.
  simd::PostOps post_ops(const Launch& launch, PostOpStorage& storage) const;

  Tile output_of(const Launch& launch) const {
    return {launch.output(), columns_ * element_bytes_, element_bytes_};
  }

  bool has_rest() const { return rest_by_blocks_.has_value(); }

  /// Of what the post-ops give.
  std::int64_t finished_bytes() const { return finished_bytes_; }

  /// Whether that does not fit the output, and must wait for the rest in a buffer.
  bool needs_staging() const { return finished_bytes_ != element_bytes_; }

  /// Does what the post-ops leave to a block, in place in the launch's output.
  void run_rest(const Launch& launch, Range rows, Range columns) const;

  /// The same from a block that is staged.
  void run_rest(const Launch& launch, Range rows, Range columns, const ConstTile& staged) const;

  double cycles_per_element() const {
    return post_op_cycles_ + (rest_by_blocks_ ? rest_by_blocks_->cycles_per_element() : 0);
  }

 private:
  class Planner;

  /// A post-op, and the launch's inputs that complete it.
  struct PlannedPostOp {
    simd::PostOp post_op;
    std::optional<std::size_t> operand{};
    std::optional<std::size_t> number{};
    std::optional<std::size_t> zero_point{};
  };

  std::size_t first_operand_;
  std::int64_t columns_;
  std::int64_t element_bytes_;

  std::vector<PlannedPostOp> post_ops_;
  DataType finished_type_;
  std::int64_t finished_bytes_;
  double post_op_cycles_ = 0.1;

  /// Empty if the post-ops leave nothing. Whole rows run as one range, so that short ones still
  /// fill vectors.
  std::optional<TileProgram> rest_by_blocks_;
  std::optional<TileProgram> rest_by_ranges_;
};

}  // namespace headrace::cpu
