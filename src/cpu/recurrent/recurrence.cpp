#include "cpu/recurrent/recurrence.h"

#include "base/errors.h"
#include "cpu/threads/thread_pool.h"

namespace headrace::cpu {
namespace {

using Option = RecurrenceInput;

/// Enough samples to hide the fetching of the weights, and few enough to bound the workspace.
constexpr std::int64_t most_block_samples = 48;

/// Such a GRU needs its reset gate before it can multiply by its candidate's weights.
bool resets_state(const RecurrenceParameters& parameters) {
  return parameters.cell == Cell::gru && !parameters.resets_product;
}

}  // namespace

class RecurrenceKernel::Task {
 public:
  Task(const RecurrenceKernel& kernel, const Launch& launch, std::int64_t direction, Range samples,
       float* memory)
      : kernel_(kernel),
        parameters_(kernel.parameters_),
        launch_(launch),
        direction_(direction),
        samples_(samples),
        units_(kernel.hidden_),
        gate_units_(gate_count(parameters_.cell) * units_),
        state_stride_(kernel.state_floats()),
        product_stride_(kernel.product_floats()),
        weights_(launch.input(1) + direction * kernel.panels_.byte_count()),
        hidden_(memory),
        cell_(hidden_ + samples.count * state_stride_),
        state_products_(cell_ + samples.count * state_stride_),
        reset_products_(state_products_ + samples.count * product_stride_) {}

  void run() {
    load_state(Option::initial_hidden, hidden_);
    load_state(Option::initial_cell, cell_);

    const bool is_backward = parameters_.is_reversed || direction_ == 1;
    Pacer pacer;
    for (std::int64_t count = 0; count < kernel_.steps_; ++count) {
      pacer.advance(samples_.count * gate_units_ * units_);
      step_ = is_backward ? kernel_.steps_ - 1 - count : count;
      take_step();
    }

    store_state(hidden_, 1);
    store_state(cell_, 2);
  }

 private:
  /// Which row of an operand belongs to one of this task's samples, where each has `parts` rows.
  std::int64_t row_of(std::int64_t sample, std::int64_t part, std::int64_t parts) const {
    sample += samples_.first;
    return parameters_.is_batch_first ? sample * parts + part : part * kernel_.batch_ + sample;
  }

  /// Null if the operand is absent.
  const float* optional_row(std::size_t option, std::int64_t row, std::int64_t length) const {
    const auto* rows = launch_.optional_input<float>(option);
    return rows == nullptr ? nullptr : rows + row * length;
  }

  std::int64_t length_of(std::int64_t sample) const {
    const auto* lengths = launch_.optional_input<std::int32_t>(Option::lengths);
    return lengths == nullptr ? kernel_.steps_ : lengths[samples_.first + sample];
  }

  void copy_or_clear(const float* source, float* target) const {
    if (source == nullptr) {
      std::fill_n(target, units_, 0.0F);
    } else {
      std::copy_n(source, units_, target);
    }
  }

  void load_state(std::size_t option, float* state) const {
    for (std::int64_t sample = 0; sample < samples_.count; ++sample) {
      copy_or_clear(optional_row(option, row_of(sample, direction_, kernel_.directions_), units_),
                    state + sample * state_stride_);
    }
  }

  void store_state(const float* state, std::size_t output) const {
    if (output >= launch_.outputs.size()) {
      return;
    }

    for (std::int64_t sample = 0; sample < samples_.count; ++sample) {
      const std::int64_t row = row_of(sample, direction_, kernel_.directions_);
      copy_or_clear(length_of(sample) > 0 ? state + sample * state_stride_ : nullptr,
                    launch_.output<float>(output) + row * units_);
    }
  }

  simd::CellStep step_of(std::int64_t sample) const {
    const std::int64_t directions = kernel_.directions_;
    const std::int64_t input_row = row_of(sample, step_, kernel_.steps_) * directions + direction_;
    const std::int64_t output_row =
        row_of(sample, step_ * directions + direction_, kernel_.steps_ * directions);

    return {.parameters = &parameters_,
            .activations = parameters_.activations[direction_].data(),
            .units = units_,
            .input_products = launch_.input<float>(0) + input_row * gate_units_,
            .state_products = state_products_ + sample * product_stride_,
            .reset_products = reset_products_ + sample * product_stride_,
            .biases = optional_row(Option::biases, direction_, 2 * gate_units_),
            .peepholes = optional_row(Option::peepholes, direction_, 3 * units_),
            .hidden = hidden_ + sample * state_stride_,
            .cell = cell_ + sample * state_stride_,
            .output = launch_.output<float>() + output_row * units_};
  }

  void take_step() const {
    multiply(hidden_, kernel_.state_shares_, state_products_);

    // A GRU has no cell state, and uses its place.
    if (resets_state(parameters_)) {
      for (std::int64_t sample = 0; sample < samples_.count; ++sample) {
        const simd::CellStep step = step_of(sample);
        kernel_.cell_.reset_state(step, step.cell);
      }
      multiply(cell_, kernel_.reset_shares_, reset_products_);
    }

    for (std::int64_t sample = 0; sample < samples_.count; ++sample) {
      // A sample past its length keeps its state. Going backward, that is the initial one.
      const simd::CellStep step = step_of(sample);
      if (step_ < length_of(sample)) {
        kernel_.cell_.advance(step);
      } else {
        copy_or_clear(nullptr, step.output);
      }
    }
  }

  void multiply(const float* states, const Shares& shares, float* products) const {
    if (shares.panels.count() == 1) {
      multiply_share(states, {shares.first_panel, shares.panels.total()}, products);
      return;
    }

    const auto task = [&](std::int64_t index, int /*slot*/) {
      const Range share = shares.panels[index];
      multiply_share(states, {shares.first_panel + share.first, share.count}, products);
    };
    const auto count = static_cast<int>(shares.panels.count());
    parallel_for(count, count, task, shares.cycles);
  }

  /// Every other step takes the panels from the last to the first. It then begins with those that
  /// are still cached, where one order would evict each panel just before its turn.
  void multiply_share(const float* states, Range share, float* products) const {
    const std::int64_t band_size = kernel_.row_micro_kernel_.panel_count;
    const bool is_descending = step_ % 2 == 1;

    for (std::int64_t done = 0; done < share.count; done += band_size) {
      const std::int64_t count = std::min(band_size, share.count - done);
      multiply_band(states,
                    {is_descending ? share.end() - done - count : share.first + done, count},
                    products);
    }
  }

  void multiply_band(const float* states, Range band, float* products) const {
    const Panels& panels = kernel_.panels_;
    const simd::RowMicroKernel& row_micro_kernel = kernel_.row_micro_kernel_;

    if (samples_.count == 1 && band.count == row_micro_kernel.panel_count &&
        panels.width(band.end() - 1) == panels.columns().piece_size()) {
      row_micro_kernel.multiply(
          states, units_, reinterpret_cast<const float*>(weights_ + panels.byte_offset(band.first)),
          products + panels.columns()[band.first].first);
      return;
    }

    kernel_.macro_kernel_.multiply(
        {.rows = samples_.count, .panels = band, .result = float_tile(products, product_stride_)},
        weights_, states, state_stride_);
  }

  const RecurrenceKernel& kernel_;
  const RecurrenceParameters& parameters_;
  const Launch& launch_;

  std::int64_t direction_;
  Range samples_;
  std::int64_t units_;
  std::int64_t gate_units_;
  std::int64_t state_stride_;
  std::int64_t product_stride_;
  const std::byte* weights_;

  /// The workspace. Each has a row for each sample.
  float* hidden_;
  float* cell_;
  float* state_products_;
  float* reset_products_;

  std::int64_t step_ = 0;
};

RecurrenceKernel::RecurrenceKernel(const RecurrenceParameters& parameters, const Operands& operands)
    : parameters_(parameters),
      steps_(operands.output().shape[parameters.is_batch_first ? 1 : 0]),
      batch_(operands.output().shape[parameters.is_batch_first ? 0 : 2]),
      directions_(operands.output().shape[parameters.is_batch_first ? 2 : 1]),
      hidden_(operands.output().shape[3]),
      panels_(hidden_,
              next_multiple(gate_count(parameters.cell) * hidden_, simd::micro_kernel().lanes)),
      macro_kernel_({panels_, hidden_}),
      row_micro_kernel_(simd::row_micro_kernel()),
      cell_(simd::cell_routines(parameters.cell)) {
  // Two vector multiply-adds a cycle, and about a cycle for each activation.
  const double cycles_per_step =
      static_cast<double>(gate_count(parameters.cell) * hidden_) *
      (1 + static_cast<double>(hidden_) / static_cast<double>(2 * panels_.micro_kernel().lanes));
  cycles_ = static_cast<double>(steps_ * batch_ * directions_) * cycles_per_step;
  threads_ = useful_threads(operands.threads, cycles_);

  samples_ = Partition::into(
      std::max(divide_up(batch_, most_block_samples), divide_up(threads_, directions_)), batch_);

  // With few samples a product waits for its weights, which takes as long as about four more.
  const auto tasks = static_cast<int>(
      std::clamp<std::int64_t>(directions_ * samples_.count(), 1, operands.threads));
  const auto shares_of = [&](Range gates) -> Shares {
    const std::int64_t width = panels_.columns().piece_size();
    const std::int64_t first = gates.first * hidden_ / width;
    const double cycles = static_cast<double>((samples_.piece_size() + 4) * gates.count) *
                          cycles_per_step / static_cast<double>(gate_count(parameters.cell));

    return {first,
            Partition::into(useful_threads(operands.threads / tasks, cycles),
                            divide_up(gates.end() * hidden_, width) - first,
                            row_micro_kernel_.panel_count),
            cycles};
  };

  if (resets_state(parameters)) {
    state_shares_ = shares_of({0, 2});
    reset_shares_ = shares_of({2, 1});
  } else {
    state_shares_ = shares_of({0, gate_count(parameters.cell)});
  }
}

std::optional<Stacking> RecurrenceKernel::stacking(const RecurrenceParameters& parameters,
                                                   const Operands& operands) {
  const auto batch_at = [&](std::int64_t axis) {
    return Range{parameters.is_batch_first ? 0 : axis, 1};
  };
  if (operands.input(RecurrenceInput::projections).shape[batch_at(1).first] > Stacking::most_rows) {
    return std::nullopt;
  }

  Stacking stacking{.outputs = {batch_at(2), batch_at(1), batch_at(1)}};
  stacking.inputs[RecurrenceInput::projections] = batch_at(1);
  stacking.inputs[RecurrenceInput::lengths] = batch_at(0);
  stacking.inputs[RecurrenceInput::initial_hidden] = batch_at(1);
  stacking.inputs[RecurrenceInput::initial_cell] = batch_at(1);
  return stacking;
}

std::int64_t RecurrenceKernel::state_floats() const {
  return whole_lines(hidden_);
}

std::int64_t RecurrenceKernel::product_floats() const {
  return whole_lines(panels_.columns().total());
}

std::int64_t RecurrenceKernel::slot_floats() const {
  return 2 * samples_.piece_size() * (state_floats() + product_floats());
}

void RecurrenceKernel::launch(const Launch& launch) const {
  if (const auto* lengths = launch.optional_input<std::int32_t>(Option::lengths)) {
    for (const std::int32_t length : std::span(lengths, batch_)) {
      if (length < 0 || length > steps_) {
        fail<InputError>("a sequence's length must be from 0 to {}, but is {}", steps_, length);
      }
    }
  }

  const auto run_task = [&](std::int64_t task, int slot) {
    float* memory = reinterpret_cast<float*>(launch.workspace) + slot * slot_floats();
    Task(*this, launch, task / samples_.count(), samples_[task % samples_.count()], memory).run();
  };
  parallel_for(hidden_ == 0 ? 0 : directions_ * samples_.count(), threads_, run_task, cycles_);
}

}  // namespace headrace::cpu
