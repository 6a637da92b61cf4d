#pragma once

#include <array>
#include <vector>

#include "cpu/simd/finish.h"
#include "cpu/tile_program.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// What follows the sums of a convolution: the bias, then the epilogue. As much as can be becomes
/// steps that the convolution takes in registers, and the rest is a `TileProgram`. The bits are the
/// same wherever the cut falls.
class PlaneEpilogue {
 public:
  /// Room for the bias, a step for each instruction, and one that saves.
  using Steps = std::array<simd::FinishStep, PointwiseProgram::max_instructions + 2>;

  PlaneEpilogue(const ConvolutionParameters& parameters, const Operands& operands);

  /// The steps for one sample, kept in `storage`. Their operands begin with `first_filter`.
  simd::Finish steps(const Launch& launch, std::int64_t sample, std::int64_t first_filter,
                     Steps& storage) const;

  /// Does what the steps leave to a block of one sample, in place in the launch's output.
  void run_rest(const Launch& launch, std::int64_t sample, Range filters, Range positions) const;

  /// The steps and then the rest, for sums that are already in the output.
  void run(const Launch& launch, std::int64_t sample, Range filters, Range positions) const;

  double cycles_per_element() const { return 0.25 + rest_.cycles_per_element(); }

  /// A step before it has addresses.
  struct PlannedStep {
    enum class Source : std::uint8_t { input, output, zero };

    simd::FinishStep::Kind kind;
    Source source;

    /// Of the launch, if that is the source. Strides count floats.
    std::size_t input = 0;
    std::int64_t sample_stride = 0;
    std::int64_t filter_stride = 0;
  };

 private:
  /// Plans the steps, and returns what they leave of the epilogue.
  PointwiseProgram plan_steps(const ConvolutionParameters& parameters, const Operands& operands);

  simd::FinishRoutine finish_;
  std::size_t first_operand_;
  std::int64_t filters_;
  std::int64_t plane_size_;
  std::int64_t plane_stride_;
  std::vector<PlannedStep> steps_;

  /// Whether all operands are matrices of planes too. One that varies along just some of the
  /// spatial axes is not, and then the rest runs on one plane at a time.
  bool takes_blocks_;
  TileProgram rest_;
};

}  // namespace headrace::cpu
