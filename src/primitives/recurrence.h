#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "primitives/primitive.h"

namespace headrace {

/// The gates of each are in ONNX's order, and so are its activations.
enum class Cell : std::uint8_t { simple, gru, lstm };

constexpr std::int64_t gate_count(Cell cell) {
  return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1;
}

struct Activation {
  enum class Kind : std::uint8_t {
    sigmoid,
    tanh,
    relu,
    affine,
    leaky_relu,
    thresholded_relu,
    scaled_tanh,
    hard_sigmoid,
    elu,
    softsign,
    softplus,
  };

  Kind kind = Kind::sigmoid;
  float alpha = 0;
  float beta = 0;
};

struct RecurrenceParameters {
  Cell cell = Cell::simple;

  /// Whether a single direction runs backward. Of two, the second does.
  bool is_reversed = false;

  /// Whether the batch is the first axis of every operand that has one.
  bool is_batch_first = false;

  /// For a GRU: the reset gate scales the product with the hidden state, not the state itself.
  bool resets_product = false;

  /// For an LSTM: the forget gate is one minus the input gate.
  bool couples_gates = false;

  /// Bounds what the gates' activations are given.
  float clip = std::numeric_limits<float>::infinity();

  /// For each direction.
  std::array<std::array<Activation, 3>, 2> activations{};
};

struct RecurrenceInput {
  enum : std::uint8_t {
    projections,
    weights,
    biases,
    lengths,
    initial_hidden,
    initial_cell,
    peepholes
  };
};

/// The sequential part of a recurrent layer. Operands are dense, and but for the lengths, float32.
///
/// Inputs:
///  - the sequence times the input weights, [steps, batch, directions * gates * hidden];
///  - the recurrent weights, as `pack_matrix` stores [directions, hidden, gates * hidden];
///  - each optional: biases [directions, 2 * gates * hidden]; lengths, int32 [batch]; the
///    initial hidden and cell states [directions, batch, hidden]; peepholes [directions, 3 *
///    hidden].
///
/// Outputs: every hidden state [steps, directions, batch, hidden], then optionally the last hidden
/// state and the last cell state. States past a sample's length are zero, as are the last ones of a
/// sample with no steps. A length that is not from 0 to the number of steps is an `InputError`.
inline constexpr Primitive<RecurrenceParameters> recurrence_primitive{"recurrence",
                                                                      &cost_of_recurrence};

}  // namespace headrace
