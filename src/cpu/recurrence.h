#pragma once

#include "cpu/cell_arithmetic.h"
#include "cpu/panels.h"
#include "primitives/recurrence.h"

namespace headrace::cpu {

/// A task takes a block of samples through all steps of one direction, so threads do not meet
/// between steps. Only where tasks are fewer than threads do the spare ones share each product.
class RecurrenceKernel {
 public:
  RecurrenceKernel(const RecurrenceParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return threads_ * slot_floats() * float_bytes; }

  void launch(const Launch& launch) const;

 private:
  class Task;

  std::int64_t slot_floats() const;

  RecurrenceParameters parameters_;
  std::int64_t steps_;
  std::int64_t batch_;
  std::int64_t directions_;
  std::int64_t hidden_;

  Panels panels_;
  CellArithmetic arithmetic_;
  CopyRoutine copy_;

  Partition samples_;
  int threads_ = 1;
  int threads_per_product_ = 1;
};

}  // namespace headrace::cpu
