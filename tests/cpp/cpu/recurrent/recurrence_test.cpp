#include "cpu/recurrent/recurrence.h"

#include <cmath>

#include "cpu/gemm/formats/floats.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(Recurrence);

using Vector = std::vector<double>;

constexpr std::int64_t steps = 4;
constexpr std::int64_t directions = 2;

struct Variant {
  Cell cell = Cell::simple;
  bool resets_product = false;
};

constexpr std::array<Variant, 4> variants = {
    {{Cell::simple}, {Cell::gru}, {Cell::gru, true}, {Cell::lstm}}};

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

/// Random operands for a layer of two directions with every optional input.
class RecurrenceProblem {
 public:
  RecurrenceProblem(const Variant& variant, std::int64_t batch, std::int64_t hidden)
      : variant_(variant),
        gates_(gate_count(variant.cell)),
        hidden_(hidden),
        projections_(Array::random({steps, batch, directions * gates_ * hidden})),
        weights_(Array::random({directions, hidden, gates_ * hidden}, 1 / std::sqrt(hidden))),
        biases_(Array::random({directions, 2 * gates_ * hidden})),
        lengths_(Array::blank({batch}, DataType::int32)),
        first_hidden_(Array::random({directions, batch, hidden})),
        first_cell_(Array::random({directions, batch, hidden})),
        peepholes_(Array::random({directions, 3 * hidden})) {
    for (std::int64_t sample = 0; sample < batch; ++sample) {
      lengths_.set({sample}, static_cast<double>(steps - sample % (steps + 1)));
    }
  }

  const Array& projections() const { return projections_; }

  /// For the first `batch` samples.
  Array solve(std::int64_t batch, int threads = 1) const {
    const bool is_lstm = variant_.cell == Cell::lstm;
    const Activation tanh{Activation::Kind::tanh};
    const std::array activations = {variant_.cell == Cell::simple ? tanh : Activation(), tanh,
                                    tanh};
    const RecurrenceParameters parameters{.cell = variant_.cell,
                                          .resets_product = variant_.resets_product,
                                          .activations = {activations, activations}};

    const auto samples_of = [&](const Array& array) {
      const Array view = array.slice(1, 0, batch);
      return Array::of(view.values<float>()).reshape(view.shape());
    };
    std::vector inputs = {samples_of(projections_),
                          run<PackMatrixKernel>(PackParameters(), {weights_}, weights_.shape()),
                          biases_, lengths_.slice(0, 0, batch), samples_of(first_hidden_)};
    if (is_lstm) {
      inputs.insert(inputs.end(), {samples_of(first_cell_), peepholes_});
    }
    return run<RecurrenceKernel>(parameters, inputs, {steps, directions, batch, hidden_}, threads);
  }

  ::testing::AssertionResult is_right() const {
    const std::int64_t batch = lengths_.shape()[0];
    std::vector<std::vector<Vector>> states;
    states.reserve(directions * batch);
    for (std::int64_t index = 0; index < directions * batch; ++index) {
      states.push_back(follow(index / batch, index % batch));
    }

    const auto reference = [&](const Shape& index) {
      return states[index[1] * batch + index[2]][index[0]][index[3]];
    };
    return matches(solve(batch), reference, {0, 4 * steps * epsilon});
  }

 private:
  struct Place {
    std::int64_t step;
    std::int64_t direction;
    std::int64_t sample;
    std::int64_t unit;
  };

  /// The hidden state after each step.
  std::vector<Vector> follow(std::int64_t direction, std::int64_t sample) const {
    Vector hidden;
    Vector cell;
    for (std::int64_t unit = 0; unit < hidden_; ++unit) {
      hidden.push_back(first_hidden_.at({direction, sample, unit}));
      cell.push_back(first_cell_.at({direction, sample, unit}));
    }

    const auto length = static_cast<std::int64_t>(lengths_.at({sample}));
    std::vector states(steps, Vector(hidden_));

    for (std::int64_t count = 0; count < length; ++count) {
      const std::int64_t step = direction == 0 ? count : length - 1 - count;
      const Vector resets = reset_gates({step, direction, sample, 0}, hidden);

      for (std::int64_t unit = 0; unit < hidden_; ++unit) {
        const Place place{step, direction, sample, unit};
        states[step][unit] = variant_.cell == Cell::lstm  ? lstm(place, hidden, cell[unit])
                             : variant_.cell == Cell::gru ? gru(place, hidden, resets)
                                                          : std::tanh(sum(place, 0, hidden));
      }
      hidden = states[step];
    }
    return states;
  }

  double from_input(const Place& place, std::int64_t gate) const {
    const std::int64_t column = gate * hidden_ + place.unit;
    return projections_.at(
               {place.step, place.sample, place.direction * gates_ * hidden_ + column}) +
           biases_.at({place.direction, column});
  }

  double from_state(const Place& place, std::int64_t gate, const Vector& state) const {
    double total = biases_.at({place.direction, (gates_ + gate) * hidden_ + place.unit});
    for (std::int64_t row = 0; row < hidden_; ++row) {
      total += state[row] * weights_.at({place.direction, row, gate * hidden_ + place.unit});
    }
    return total;
  }

  double sum(const Place& place, std::int64_t gate, const Vector& state) const {
    return from_input(place, gate) + from_state(place, gate, state);
  }

  Vector reset_gates(Place place, const Vector& hidden) const {
    Vector resets;
    for (; variant_.cell == Cell::gru && place.unit < hidden_; ++place.unit) {
      resets.push_back(sigmoid(sum(place, 1, hidden)));
    }
    return resets;
  }

  double gru(const Place& place, const Vector& hidden, const Vector& resets) const {
    Vector kept(hidden_);
    std::ranges::transform(hidden, resets, kept.begin(), std::multiplies());
    const double recalled = variant_.resets_product
                                ? resets[place.unit] * from_state(place, 2, hidden)
                                : from_state(place, 2, kept);

    const double update = sigmoid(sum(place, 0, hidden));
    return (1 - update) * std::tanh(from_input(place, 2) + recalled) + update * hidden[place.unit];
  }

  double lstm(const Place& place, const Vector& hidden, double& cell) const {
    const auto open = [&](std::int64_t gate) {
      return sigmoid(sum(place, gate, hidden) +
                     cell * peepholes_.at({place.direction, gate * hidden_ + place.unit}));
    };

    cell = open(2) * cell + open(0) * std::tanh(sum(place, 3, hidden));
    return open(1) * std::tanh(cell);
  }

  Variant variant_;
  std::int64_t gates_;
  std::int64_t hidden_;

  Array projections_;
  Array weights_;
  Array biases_;
  Array lengths_;
  Array first_hidden_;
  Array first_cell_;
  Array peepholes_;
};

TEST_P(Recurrence, IsRightAroundItsTileAndItsBlocks) {
  for (const Variant& variant : variants) {
    for (const std::int64_t hidden : {1, 7, 8, 15, 16, 17, 63, 64, 65}) {
      ASSERT_TRUE(RecurrenceProblem(variant, 1, hidden).is_right());
      ASSERT_TRUE(RecurrenceProblem(variant, 3, hidden).is_right());
    }
    for (const std::int64_t batch : {0, 1, 5, 6, 7, 48, 49}) {
      ASSERT_TRUE(RecurrenceProblem(variant, batch, 9).is_right());
    }
  }
}

TEST_P(Recurrence, SaturatesOnInfinitiesAndKeepsNanInItsSample) {
  for (const Variant& variant : variants) {
    const RecurrenceProblem problem(variant, 4, 17);
    problem.projections().set({0, 0, 16}, infinity);
    problem.projections().set({1, 0, 3}, -infinity);
    problem.projections().set({0, 1, 5}, not_a_number);

    // Past that sample's length.
    problem.projections().set({3, 2, 5}, not_a_number);
    EXPECT_TRUE(problem.is_right());
  }
}

TEST_P(Recurrence, GivesASampleTheSameBitsInAnyCompany) {
  for (const Variant& variant : variants) {
    const RecurrenceProblem problem(variant, 13, 300);
    const Array whole = problem.solve(13);

    for (const int threads : {1, 2, 5}) {
      EXPECT_TRUE(same_bits(problem.solve(13, threads), whole));
      EXPECT_TRUE(same_bits(problem.solve(1, threads), whole.slice(2, 0, 1)));
    }
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
