#include "cpu/recurrent/microkernels/cells.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/recurrent/microkernels/cells.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"
#include "cpu/simd/part-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

using Kind = Activation::Kind;

HWY_INLINE Vector clamp(Vector x, float lowest, float highest) {
  return maximum(minimum(x, splat(highest)), splat(lowest));
}

HWY_NOINLINE Vector activate_any(const Activation& activation, Vector x) {
  const Vector alpha = splat(activation.alpha);
  const Vector beta = splat(activation.beta);

  switch (activation.kind) {
    case Kind::sigmoid:
      return sigmoid(x);
    case Kind::tanh:
      return tanh(x);
    case Kind::relu:
      return relu(x);
    case Kind::affine:
      return alpha * x + beta;
    case Kind::leaky_relu:
      return hn::IfThenElse(x < splat(0), alpha * x, x);
    case Kind::thresholded_relu:
      return hn::IfThenElseZero(x > alpha, x);
    case Kind::scaled_tanh:
      return alpha * tanh(beta * x);
    case Kind::hard_sigmoid:
      return clamp(alpha * x + beta, 0, 1);
    case Kind::elu:
      return hn::IfThenElse(x < splat(0), alpha * exponential_minus_one(x), x);
    case Kind::softsign:
      return x / (splat(1) + hn::Abs(x));
    default:  // Softplus, in a form that cannot overflow.
      return relu(x) + logarithm_of_one_plus(exponential(hn::Neg(hn::Abs(x))));
  }
}

/// The activation that ONNX gives this place by default is inline.
template <Kind usual>
HWY_INLINE Vector activate(const Activation& activation, Vector x) {
  if (HWY_LIKELY(activation.kind == usual)) {
    return usual == Kind::sigmoid ? sigmoid(x) : tanh(x);
  }
  return activate_any(activation, x);
}

/// One vector of a step's units.
template <Cell cell>
class Units {
 public:
  HWY_INLINE Units(const CellStep& step, std::int64_t first)
      : step_(step), first_(first), part_(lanes_between(0, step.units - first)) {}

  HWY_INLINE Vector read(const float* row, std::int64_t index = 0) const {
    return load(row + index * step_.units + first_, part_);
  }

  HWY_INLINE void write(Vector values, float* row) const { store(values, row + first_, part_); }

  HWY_INLINE Vector from_input(std::int64_t gate) const {
    return with_bias(read(step_.input_products, gate), gate);
  }

  HWY_INLINE Vector from_state(std::int64_t gate, const float* products) const {
    return with_bias(read(products, gate), gate_count(cell) + gate);
  }

  HWY_INLINE Vector sum(std::int64_t gate) const {
    return from_input(gate) + from_state(gate, step_.state_products);
  }

  /// For an LSTM's first three gates, which may peep at a cell state.
  HWY_INLINE Vector sum(std::int64_t gate, Vector state) const {
    return step_.peepholes == nullptr ? sum(gate) : sum(gate) + state * read(step_.peepholes, gate);
  }

  HWY_INLINE Vector gate(Vector total) const {
    return activate<Kind::sigmoid>(step_.activations[0], clipped(total));
  }

  HWY_INLINE Vector candidate(Vector total) const {
    return activate<Kind::tanh>(step_.activations[cell == Cell::simple ? 0 : 1], clipped(total));
  }

 private:
  HWY_INLINE Vector with_bias(Vector product, std::int64_t index) const {
    return step_.biases == nullptr ? product : product + read(step_.biases, index);
  }

  HWY_INLINE Vector clipped(Vector total) const {
    const float limit = step_.parameters->clip;
    return HWY_LIKELY(limit == infinity) ? total : clamp(total, -limit, limit);
  }

  const CellStep& step_;
  std::int64_t first_;
  Part part_;
};

HWY_INLINE Vector next_hidden(const CellStep& /*step*/, const Units<Cell::simple>& units) {
  return units.candidate(units.sum(0));
}

HWY_INLINE Vector next_hidden(const CellStep& step, const Units<Cell::gru>& units) {
  const Vector recalled = step.parameters->resets_product
                              ? units.gate(units.sum(1)) * units.from_state(2, step.state_products)
                              : units.from_state(2, step.reset_products);
  const Vector update = units.gate(units.sum(0));
  const Vector candidate = units.candidate(units.from_input(2) + recalled);

  // (1 - update) * candidate + update * hidden
  return update * (units.read(step.hidden) - candidate) + candidate;
}

HWY_INLINE Vector next_hidden(const CellStep& step, const Units<Cell::lstm>& units) {
  const Vector cell = units.read(step.cell);
  const Vector input = units.gate(units.sum(0, cell));
  const Vector forget =
      step.parameters->couples_gates ? splat(1) - input : units.gate(units.sum(2, cell));

  const Vector next_cell = forget * cell + input * units.candidate(units.sum(3));
  units.write(next_cell, step.cell);

  const Vector output = units.gate(units.sum(1, next_cell));
  return output * activate<Kind::tanh>(step.activations[2], next_cell);
}

template <Cell cell>
void advance(const CellStep& step) {
  for (std::int64_t first = 0; first < step.units; first += lanes) {
    const Units<cell> units(step, first);
    const Vector hidden = next_hidden(step, units);
    units.write(hidden, step.hidden);
    units.write(hidden, step.output);
  }
}

void reset_state(const CellStep& step, float* result) {
  for (std::int64_t first = 0; first < step.units; first += lanes) {
    const Units<Cell::gru> units(step, first);
    units.write(units.gate(units.sum(1)) * units.read(step.hidden), result);
  }
}

CellRoutines find_cell_routines(Cell cell) {
  return {cell == Cell::lstm  ? advance<Cell::lstm>
          : cell == Cell::gru ? advance<Cell::gru>
                              : advance<Cell::simple>,
          reset_state};
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_cell_routines);

CellRoutines cell_routines(Cell cell) {
  return HWY_DYNAMIC_DISPATCH(find_cell_routines)(cell);
}

}  // namespace headrace::cpu::simd
#endif
