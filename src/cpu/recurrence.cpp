#include "cpu/recurrence.h"

#include "base/errors.h"
#include "cpu/thread_pool.h"
#include "cpu/tile_routines.h"

namespace headrace::cpu {
namespace {

using Option = RecurrenceParameters::Option;

/// Enough samples to hide the fetching of the weights, and few enough to bound the workspace.
constexpr std::int64_t most_block_samples = 48;

/// The two states, a temporary, and up to four gates.
constexpr std::int64_t tiles_per_task = 7;

constexpr float zero = 0;
constexpr float one = 1;

}  // namespace

class RecurrenceKernel::Task {
 public:
  Task(const RecurrenceKernel& kernel, const Launch& launch, std::int64_t direction, Range samples,
       float* memory)
      : kernel_(kernel),
        parameters_(kernel.parameters_),
        arithmetic_(kernel.arithmetic_),
        launch_(launch),
        direction_(direction),
        samples_(samples),
        extent_{samples.count, kernel.hidden_},
        gate_count_(gate_count(parameters_.cell)),
        memory_(memory) {
    std::size_t next = 2;
    for (std::size_t option = 0; option < options_.size(); ++option) {
      options_[option] = parameters_.has[option] ? launch.input(next++) : nullptr;
    }
  }

  void run() {
    load_state(Option::initial_hidden, hidden());
    load_state(Option::initial_cell, cell());

    const bool is_backward = parameters_.is_reversed || direction_ == 1;
    for (std::int64_t count = 0; count < kernel_.steps_; ++count) {
      step_ = is_backward ? kernel_.steps_ - 1 - count : count;

      if (parameters_.cell == Cell::lstm) {
        step_lstm();
      } else if (parameters_.cell == Cell::gru) {
        step_gru();
      } else {
        sum_gates({0, 1}, hidden());
        activate(gate(0), 0);
      }
      commit_step();
    }

    store_state(hidden(), 1);
    store_state(cell(), 2);
  }

 private:
  Tile tile(std::int64_t index) const {
    return float_tile(memory_ + index * extent_.rows * extent_.columns, extent_.columns);
  }

  Tile hidden() const { return tile(0); }

  Tile cell() const { return tile(1); }

  Tile temporary() const { return tile(2); }

  /// A step leaves the next hidden state in gate 0, and the next cell state in gate 2.
  Tile gate(std::int64_t index) const { return tile(3 + index); }

  /// This task's rows of an operand that has `parts` rows of the hidden size for each sample.
  template <class Byte>
  BasicTile<Byte> rows_of(Byte* operand, std::int64_t part, std::int64_t parts) const {
    const std::int64_t row_bytes = extent_.columns * float_bytes;
    const BasicTile<Byte> all =
        parameters_.is_batch_first
            ? BasicTile<Byte>{operand + part * row_bytes, parts * row_bytes, float_bytes}
            : BasicTile<Byte>{operand + part * kernel_.batch_ * row_bytes, row_bytes, float_bytes};
    return all.from(samples_.first, 0);
  }

  /// One of a direction's `count` vectors of the hidden size, for every sample.
  ConstTile vector_of(Option option, std::int64_t index, std::int64_t count) const {
    return ConstTile{options_[option], 0, float_bytes}.from(
        0, (direction_ * count + index) * extent_.columns);
  }

  /// This step's input, times a gate's weights.
  ConstTile projection(std::int64_t index) const {
    const std::int64_t row_bytes =
        kernel_.directions_ * gate_count_ * extent_.columns * float_bytes;
    const bool is_batch_first = parameters_.is_batch_first;

    const ConstTile step{
        launch_.input(0) + step_ * (is_batch_first ? 1 : kernel_.batch_) * row_bytes,
        (is_batch_first ? kernel_.steps_ : 1) * row_bytes, float_bytes};
    return step.from(samples_.first, (direction_ * gate_count_ + index) * extent_.columns);
  }

  std::int64_t length_of(std::int64_t row) const {
    const auto* lengths = reinterpret_cast<const std::int32_t*>(options_[Option::lengths]);
    return lengths == nullptr ? kernel_.steps_ : lengths[samples_.first + row];
  }

  void load_state(Option option, const Tile& state) const {
    kernel_.copy_(extent_,
                  options_[option] == nullptr
                      ? everywhere(zero)
                      : rows_of(options_[option], direction_, kernel_.directions_),
                  state);
  }

  void store_state(const Tile& state, std::size_t output) const {
    if (output >= launch_.outputs.size()) {
      return;
    }

    const Tile target = rows_of(launch_.output(output), direction_, kernel_.directions_);
    for (std::int64_t row = 0; row < extent_.rows; ++row) {
      copy_row(length_of(row) > 0 ? ConstTile(state) : everywhere(zero), target, row);
    }
  }

  void copy_row(const ConstTile& source, const Tile& target, std::int64_t row) const {
    kernel_.copy_({1, extent_.columns}, source.from(row, 0), target.from(row, 0));
  }

  /// A sample past its length keeps its state. Going backward, that is the initial one.
  void commit_step() const {
    const Tile output = rows_of(launch_.output(), step_ * kernel_.directions_ + direction_,
                                kernel_.steps_ * kernel_.directions_);

    for (std::int64_t row = 0; row < extent_.rows; ++row) {
      if (step_ >= length_of(row)) {
        copy_row(everywhere(zero), output, row);
        continue;
      }

      copy_row(gate(0), output, row);
      copy_row(gate(0), hidden(), row);
      if (parameters_.cell == Cell::lstm) {
        copy_row(gate(2), cell(), row);
      }
    }
  }

  /// Whether a gate's share of the input is added only after the reset gate has been applied.
  bool defers_input(std::int64_t index) const { return parameters_.resets_product && index == 2; }

  /// Multiplies `state` by the gates' weights, and adds their biases and their shares of the input.
  void sum_gates(Range gates, const Tile& state) const {
    const Panels& panels = kernel_.panels_;

    const auto multiply_panel = [&](std::int64_t item, int /*slot*/) {
      const std::int64_t index = gates.first + item / panels.count();
      const std::int64_t panel = item % panels.count();
      const Range columns = panels.columns()[panel];

      std::array<ConstTile, 3> addends;
      std::size_t count = 0;
      const auto add = [&](const ConstTile& addend) {
        addends[count++] = addend.from(0, columns.first);
      };

      if (options_[Option::biases] != nullptr) {
        add(vector_of(Option::biases, gate_count_ + index, 2 * gate_count_));
        if (!defers_input(index)) {
          add(vector_of(Option::biases, index, 2 * gate_count_));
        }
      }
      if (!defers_input(index)) {
        add(projection(index));
      }

      const float* weights =
          launch_.input<float>(1) + (direction_ * gate_count_ + index) * panels.float_count();
      panels.multiplier().multiply({.extent = {extent_.rows, columns.count},
                                    .depth = extent_.columns,
                                    .left = state.row<float>(0),
                                    .left_stride = extent_.columns,
                                    .panel = weights + panels.offset(panel),
                                    .result = gate(index).row<float>(0) + columns.first,
                                    .result_stride = extent_.columns,
                                    .addends = {addends.data(), count}});
    };
    parallel_for(gates.count * panels.count(), kernel_.threads_per_product_, multiply_panel);
  }

  void activate(const Tile& values, std::size_t activation) const {
    arithmetic_.clip(extent_, parameters_.clip, values);
    arithmetic_.activate(extent_, parameters_.activations[direction_][activation], values, values);
  }

  /// Activates one of an LSTM's first three gates, which may peep at a cell state.
  void open_gate(std::int64_t index, const Tile& state) const {
    if (options_[Option::peepholes] != nullptr) {
      arithmetic_.multiply(extent_, state, vector_of(Option::peepholes, index, 3), temporary());
      arithmetic_.add(extent_, gate(index), temporary(), gate(index));
    }
    activate(gate(index), 0);
  }

  void step_lstm() const {
    const Tile input = gate(0);
    const Tile output = gate(1);
    const Tile forget = gate(2);
    const Tile candidate = gate(3);

    sum_gates({0, 4}, hidden());
    open_gate(0, cell());
    if (parameters_.couples_gates) {
      arithmetic_.subtract(extent_, everywhere(one), input, forget);
    } else {
      open_gate(2, cell());
    }
    activate(candidate, 1);

    const Tile& next_cell = forget;
    arithmetic_.multiply(extent_, input, candidate, candidate);
    arithmetic_.multiply(extent_, forget, cell(), next_cell);
    arithmetic_.add(extent_, next_cell, candidate, next_cell);

    const Tile& next_hidden = input;
    open_gate(1, next_cell);
    arithmetic_.activate(extent_, parameters_.activations[direction_][2], next_cell, next_hidden);
    arithmetic_.multiply(extent_, next_hidden, output, next_hidden);
  }

  void step_gru() const {
    const Tile update = gate(0);
    const Tile reset = gate(1);
    const Tile candidate = gate(2);

    sum_gates({0, parameters_.resets_product ? 3 : 2}, hidden());
    activate(update, 0);
    activate(reset, 0);

    if (parameters_.resets_product) {
      arithmetic_.multiply(extent_, candidate, reset, candidate);
      arithmetic_.add(extent_, candidate, projection(2), candidate);
      if (options_[Option::biases] != nullptr) {
        arithmetic_.add(extent_, candidate, vector_of(Option::biases, 2, 6), candidate);
      }
    } else {
      arithmetic_.multiply(extent_, hidden(), reset, temporary());
      sum_gates({2, 1}, temporary());
    }
    activate(candidate, 1);

    // (1 - update) * candidate + update * hidden
    const Tile& next_hidden = update;
    arithmetic_.subtract(extent_, hidden(), candidate, temporary());
    arithmetic_.multiply(extent_, update, temporary(), next_hidden);
    arithmetic_.add(extent_, next_hidden, candidate, next_hidden);
  }

  const RecurrenceKernel& kernel_;
  const RecurrenceParameters& parameters_;
  const CellArithmetic& arithmetic_;
  const Launch& launch_;

  /// Null where absent.
  std::array<const std::byte*, Option::peepholes + 1> options_{};

  std::int64_t direction_;
  Range samples_;
  Extent extent_;
  std::int64_t gate_count_;
  float* memory_;
  std::int64_t step_ = 0;
};

RecurrenceKernel::RecurrenceKernel(const RecurrenceParameters& parameters, const Operands& operands)
    : parameters_(parameters),
      steps_(operands.output().shape[parameters.is_batch_first ? 1 : 0]),
      batch_(operands.output().shape[parameters.is_batch_first ? 0 : 2]),
      directions_(operands.output().shape[parameters.is_batch_first ? 2 : 1]),
      hidden_(operands.output().shape[3]),
      panels_(hidden_, hidden_),
      copy_(copy_routine(float_bytes)) {
  // Two vector multiply-adds a cycle, and about a cycle for each activation.
  const double cycles_per_step =
      static_cast<double>(gate_count(parameters.cell) * hidden_) *
      (1 + static_cast<double>(hidden_) / static_cast<double>(2 * panels_.multiplier().lanes));
  threads_ = useful_threads(operands.threads,
                            static_cast<double>(steps_ * batch_ * directions_) * cycles_per_step);

  samples_ = Partition::into(
      std::max(divide_up(batch_, most_block_samples), divide_up(threads_, directions_)), batch_);

  // With few samples a product waits for its weights, which takes as long as about four more.
  const auto tasks = static_cast<int>(
      std::clamp<std::int64_t>(directions_ * samples_.count(), 1, operands.threads));
  threads_per_product_ = useful_threads(
      operands.threads / tasks, static_cast<double>(samples_.piece_size() + 4) * cycles_per_step);
}

std::int64_t RecurrenceKernel::slot_floats() const {
  return next_multiple(tiles_per_task * samples_.piece_size() * hidden_,
                       cache_line_bytes / float_bytes);
}

void RecurrenceKernel::launch(const Launch& launch) const {
  if (parameters_.has[Option::lengths]) {
    const auto* lengths = launch.input<std::int32_t>(parameters_.has[Option::biases] ? 3 : 2);
    for (const std::int32_t length : std::span(lengths, batch_)) {
      if (length < 0 || length > steps_) {
        fail<InputError>("a sequence's length must be from 0 to {}, but is {}", steps_, length);
      }
    }
  }

  const std::int64_t tasks = hidden_ == 0 ? 0 : directions_ * samples_.count();
  parallel_for(tasks, threads_, [&](std::int64_t task, int slot) {
    float* memory = reinterpret_cast<float*>(launch.workspace) + slot * slot_floats();
    Task(*this, launch, task / samples_.count(), samples_[task % samples_.count()], memory).run();
  });
}

}  // namespace headrace::cpu
