#pragma once

#include <vector>

#include "cpu/plane_epilogue.h"
#include "cpu/plane_strides.h"
#include "cpu/simd/taps.h"
#include "cpu/thread_pool.h"
#include "cpu/window_product.h"

// Outputs that lie whole strides apart are reached by the same taps, and form a *phase*. Each phase
// of a transposed convolution is an ordinary convolution with just those taps. So no product is
// with an inserted zero, and each output is written once.

namespace headrace::cpu {

/// Stores each filter as one row, which holds [channels, taps] for one phase after another.
class PackTransposedFiltersKernel {
 public:
  PackTransposedFiltersKernel(const TransposedFilterParameters& parameters,
                              const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  Window window_;
  std::int64_t groups_;

  /// Of one group.
  std::int64_t channels_;
  std::int64_t filters_;
};

class TransposedConvolutionKernel {
 public:
  TransposedConvolutionKernel(const ConvolutionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return products_.threads() * slot_floats_ * float_bytes; }

  void launch(const Launch& launch) const;

 private:
  struct Phase {
    WindowProduct product;

    /// In floats, from the start of a filter's row.
    std::int64_t weights_offset;

    /// Where its outputs lie in a plane, in bytes.
    std::int64_t output_offset;
    LoopNest outputs;
  };

  void add_phase(const Window& window, const Shape& first_output);

  /// Leaves the results at `results`, with a row for each filter.
  Tile multiply_panel(const Launch& launch, const Phase& phase, std::int64_t matrix,
                      std::int64_t panel, float* results, float* scratch) const;

  void write_phase(const Launch& launch, const Phase& phase, std::int64_t matrix,
                   std::int64_t panel, float* slot) const;
  void write_pair(const Launch& launch, std::size_t even_phase, std::int64_t matrix,
                  std::int64_t panel, float* slot) const;

  std::int64_t groups_;

  /// Of one group.
  std::int64_t channels_;
  std::int64_t filters_;

  std::int64_t taps_;
  PlaneStrides strides_;
  CopyRoutine copy_;

  /// The first has the most outputs.
  std::vector<Phase> phases_;

  /// Whether the phases come in pairs that fill whole rows. Those are written with vectors, and
  /// finished at once. Otherwise the epilogue takes a second pass.
  bool has_pairs_;
  const simd::TapRoutines* routines_;

  /// A thread's workspace holds two panels of results, then a product's scratch memory.
  std::int64_t result_floats_ = 0;
  std::int64_t slot_floats_ = 0;
  SharedWork products_;

  PlaneEpilogue epilogue_;
  PlaneBlocks blocks_;
  SharedWork finishing_;
};

}  // namespace headrace::cpu
