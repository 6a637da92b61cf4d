#pragma once

#include <cstdint>

#include "primitives/recurrence.h"

namespace headrace::cpu::simd {

/// One step of one sample, once the products are known. Each address is that of a dense row, which
/// has `units` floats for each of its parts.
struct CellStep {
  const RecurrenceParameters* parameters = nullptr;

  /// Those of this direction.
  const Activation* activations = nullptr;
  std::int64_t units = 0;

  /// The input and the hidden state, each times the weights of all gates.
  const float* input_products = nullptr;
  const float* state_products = nullptr;

  /// What a GRU's candidate has in place of `state_products`, if it resets the state.
  const float* reset_products = nullptr;

  /// Null where absent.
  const float* biases = nullptr;
  const float* peepholes = nullptr;

  /// These are updated, and the hidden state is also written to the output.
  float* hidden = nullptr;
  float* cell = nullptr;
  float* output = nullptr;
};

struct CellRoutines {
  void (*advance)(const CellStep& step);

  /// For a GRU: the hidden state times the reset gate.
  void (*reset_state)(const CellStep& step, float* result);
};

/// Those of the active instruction set.
CellRoutines cell_routines(Cell cell);

}  // namespace headrace::cpu::simd
