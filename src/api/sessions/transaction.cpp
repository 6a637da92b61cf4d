#include "api/sessions/transaction.h"

#include <algorithm>
#include <utility>

#include "api/calls/arguments.h"
#include "base/elements.h"
#include "base/errors.h"
#include "graph/shapes.h"
#include "headrace/text.h"
#include "runtime/device/device_tensors.h"

namespace headrace {
namespace {

Tensor zeros(DataType dtype, const Shape& shape) {
  Tensor tensor = Tensor::empty(dtype, shape);
  std::fill_n(static_cast<std::byte*>(tensor.data()), tensor.element_count() * size_of(dtype),
              std::byte{0});
  return tensor;
}

}  // namespace

Transaction::Transaction(const VariableLayout& layout, std::span<const ValueInfo> declared)
    : layout_(layout), declared_(declared), entries_(layout.variables.size()) {}

void Transaction::begin(const VariableStore::Turn* turn,
                        const std::shared_ptr<const VariableStore::Names>& names,
                        std::span<const Tensor> inputs, std::span<const CallOutput> outputs) {
  turn_ = turn;
  const auto slots = turn == nullptr ? std::span<Variable* const>() : turn->bind(names);

  // A default start takes its batch from these.
  check_inputs(declared_, inputs.first(layout_.required_inputs));

  inputs_.assign(inputs.begin(), inputs.end());
  inputs_.resize(std::max(inputs.size(), layout_.input_count));
  outputs_.assign(outputs.begin(), outputs.end());
  outputs_.resize(layout_.output_count, {.requested = false});

  has_past_ = false;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    entries_[index].slot = slots[index];
    if (layout_.variables[index].input) {
      read(layout_.variables[index], entries_[index]);
    }
  }

  for (const VariableUse& use : layout_.variables) {
    if (use.output) {
      outputs_[*use.output].requested = !(use.is_assigned_once && has_past_);
      outputs_[*use.output].stays_on_device = true;
    }
  }
}

void Transaction::read(const VariableUse& use, Entry& entry) {
  const ValueInfo& declared = declared_[*use.input];
  Tensor& input = inputs_[*use.input];

  if (input) {
    check_inputs({&declared, 1}, {&input, 1});

    // A plan may be asked for with a shape alone.
    const Tensor start =
        input.data() == nullptr && input.element_count() > 0 ? input : deep_copy(to_host(input));
    entry.restart = Variable::starting_at(start, /*is_default=*/false);
  } else if (!entry.slot->is_set()) {
    if (const Tensor start = default_start(use)) {
      entry.restart = Variable::starting_at(start, /*is_default=*/true);
    } else if (!entry.slot->value()) {
      fail<InputError>("variable '{0}' is not set; set session['{0}'] to its first value, {1}",
                       use.name, format_type(declared));
    }
  }

  input = entry.current().value();
  check_variable(use.name, declared, input);
  has_past_ = has_past_ || input.element_count() > 0;
}

/// No tensor if the model does not imply one.
Tensor Transaction::default_start(const VariableUse& use) const {
  if (use.initializer) {
    return use.initializer;
  }

  const ValueInfo& declared = declared_[*use.input];
  const bool has_any_width = use.default_start == VariableUse::Default::empty_past_of_any_width;
  const bool is_past = has_any_width || use.default_start == VariableUse::Default::empty_past;
  const bool has_batch = is_past || use.default_start == VariableUse::Default::zeros_for_batch;

  Shape shape;
  int open_axes = 0;
  for (const Dimension& dimension : declared.shape.value_or(std::vector<Dimension>())) {
    const auto* size = std::get_if<std::int64_t>(&dimension);
    if (size != nullptr && *size >= 0) {
      shape.push_back(*size);
    } else if (has_batch && shape.empty()) {
      shape.push_back(batch_size(dimension));
    } else {
      shape.push_back(0);
      ++open_axes;
    }
  }

  const int empty_axes = (is_past ? 1 : 0) + (has_any_width ? 1 : 0);
  const bool is_implied =
      use.default_start != VariableUse::Default::none && declared.shape && open_axes == empty_axes;
  return is_implied ? zeros(declared.dtype, shape) : Tensor();
}

/// From the first input whose first axis has that name, or else from the first that has an axis.
std::int64_t Transaction::batch_size(const Dimension& batch) const {
  std::optional<std::int64_t> first;

  for (std::size_t index = 0; index < layout_.required_inputs; ++index) {
    const Shape& shape = inputs_[index].shape();
    const auto& dimensions = declared_[index].shape;
    if (shape.empty()) {
      continue;
    }
    if (dimensions && !dimensions->empty() && dimensions->front() == batch) {
      return shape[0];
    }
    first = first.value_or(shape[0]);
  }
  return first.value_or(1);
}

std::unique_lock<ForkSafeMutex> Transaction::hold_off_forks() const {
  return turn_ == nullptr ? std::unique_lock<ForkSafeMutex>() : turn_->hold_off_forks();
}

bool Transaction::provide_room(const ShapePlan& plan) {
  const auto lock = hold_off_forks();
  bool plan_holds = true;
  blocks_.clear();

  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const VariableUse& use = layout_.variables[index];
    if (!provide_room(use, entries_[index], plan)) {
      inputs_[*use.input] = entries_[index].current().value();
      plan_holds = false;
    }
  }

  if (plan_holds) {
    blocks_.unshare_for(plan);
  }
  return plan_holds;
}

/// Returns false if the variable has moved.
bool Transaction::provide_room(const VariableUse& use, Entry& entry, const ShapePlan& plan) {
  VariableMemory& memory = entry.current().memory();
  const ProgramOutput* output = use.output && outputs_[*use.output].requested
                                    ? &plan.program().outputs[*use.output]
                                    : nullptr;

  entry.growing_axis.reset();
  entry.is_dynamic = output != nullptr && output->is_dynamic;

  if (output != nullptr && !output->is_dynamic) {
    const auto& layout = plan.frame().frames().at<Layout>(output->slot);

    if (output->growth) {
      entry.growing_axis = resolve_axis(output->growth->axis, layout.rank());
      entry.grown_shape = layout.shape;

      const bool has_moved = memory.reserve(layout.shape, *entry.growing_axis);
      if (memory.shared_length() > 0) {
        blocks_.add(*use.input, memory);
      }
      return !has_moved;
    }

    if (entry.spare.dtype() == layout.dtype && entry.spare.shape() == layout.shape) {
      outputs_[*use.output].tensor = std::exchange(entry.spare, {});
    }
  }

  // Only a call that appends to a variable can leave its blocks where they are.
  if (!use.input || memory.shared_length() == 0) {
    return true;
  }
  memory.unshare();
  return false;
}

void Transaction::commit(std::span<CallOutput> outputs) noexcept {
  const auto lock = hold_off_forks();
  std::move(outputs_.begin(), outputs_.begin() + std::ssize(outputs), outputs.begin());
  undo_log_.commit();

  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const VariableUse& use = layout_.variables[index];
    Entry& entry = entries_[index];
    if (entry.restart.value()) {
      *entry.slot = std::exchange(entry.restart, {});
    }
    if (!use.output || !outputs_[*use.output].requested) {
      continue;
    }

    if (entry.growing_axis) {
      entry.slot->extend(entry.grown_shape, *entry.growing_axis);
    } else {
      Tensor old = entry.slot->replace(std::move(outputs_[*use.output].tensor),
                                       use.input && !use.is_assigned_once);
      entry.spare = entry.is_dynamic ? Tensor() : std::move(old);
    }
  }
}

void Transaction::end() noexcept {
  undo_log_.roll_back();
  inputs_.clear();
  outputs_.clear();
  for (Entry& entry : entries_) {
    if (entry.restart.value()) {
      entry.restart = {};
    }
  }
}

}  // namespace headrace
