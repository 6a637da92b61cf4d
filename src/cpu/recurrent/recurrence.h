#pragma once

#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/macro_kernel.h"
#include "cpu/recurrent/microkernels/cells.h"
#include "cpu/recurrent/microkernels/row_product.h"
#include "primitives/recurrence.h"
#include "primitives/stacking.h"

namespace headrace::cpu {

/// A task takes a block of samples through all steps of one direction, so threads do not meet
/// between steps. Only where tasks are fewer than threads do the spare ones share each product.
class RecurrenceKernel {
 public:
  RecurrenceKernel(const RecurrenceParameters& parameters, const Operands& operands);

  static std::optional<Stacking> stacking(const RecurrenceParameters& parameters,
                                          const Operands& operands);

  std::size_t workspace_bytes() const { return threads_ * slot_floats() * float_bytes; }

  void launch(const Launch& launch) const;

 private:
  class Task;

  /// The panels that hold some of the gates, cut into a share for each thread of a product.
  struct Shares {
    std::int64_t first_panel = 0;
    Partition panels;
    double cycles = 0;
  };

  /// A sample has two states and two rows of products in the workspace, each in whole cache lines.
  std::int64_t state_floats() const;
  std::int64_t product_floats() const;
  std::int64_t slot_floats() const;

  RecurrenceParameters parameters_;
  std::int64_t steps_;
  std::int64_t batch_;
  std::int64_t directions_;
  std::int64_t hidden_;

  /// Its columns are whole vectors, which are quicker to store, and for which rows have room.
  Panels panels_;
  MacroKernel<FloatGemmFormat> macro_kernel_;
  simd::RowMicroKernel row_micro_kernel_;
  simd::CellRoutines cell_;

  Partition samples_;
  double cycles_ = 0;
  int threads_ = 1;

  /// What the hidden state is multiplied by, and then a GRU's reset state, if it has one.
  Shares state_shares_;
  Shares reset_shares_;
};

}  // namespace headrace::cpu
