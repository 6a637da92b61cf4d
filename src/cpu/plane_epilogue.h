#pragma once

#include "cpu/tile_program.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

/// What follows the sums of a convolution: the bias, then the epilogue. It takes the result as a
/// matrix with one plane to a row.
class PlaneEpilogue {
 public:
  PlaneEpilogue(const ConvolutionParameters& parameters, const Operands& operands);

  /// Finishes a block of one sample, in place in the launch's output.
  void run(const Launch& launch, std::int64_t sample, Range filters, Range positions) const;

  double cycles_per_element() const { return 0.25 + program_.cycles_per_element(); }

 private:
  /// Null if there is no bias.
  TileRoutine add_bias_;
  std::size_t first_operand_;
  std::int64_t filters_;
  std::int64_t plane_size_;

  /// Whether all operands are matrices of planes too. One that varies along just some of the
  /// spatial axes is not, and then the program runs on one plane at a time.
  bool takes_blocks_;
  TileProgram program_;
};

}  // namespace headrace::cpu
