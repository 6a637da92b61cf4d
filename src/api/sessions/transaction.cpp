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

const Layout& planned_layout(const ShapePlan& plan, const ProgramOutput& output) {
  return plan.frame().frames().at<Layout>(output.slot);
}

Tensor zeros(DataType dtype, const Shape& shape) {
  Tensor tensor = Tensor::empty(dtype, shape);
  std::fill_n(static_cast<std::byte*>(tensor.data()), tensor.element_count() * size_of(dtype),
              std::byte{0});
  return tensor;
}

}  // namespace

Transaction::Transaction(const VariableLayout& layout, std::span<const ValueInfo> declared)
    : layout_(layout), declared_(declared), entries_(layout.variables.size()) {}

void Transaction::begin(std::span<Variable* const> slots, std::span<const Tensor> inputs,
                        std::span<const CallOutput> outputs) {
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

  const bool is_implied = use.default_start != VariableUse::Default::none && declared.shape &&
                          open_axes == (has_any_width ? 2
                                        : is_past     ? 1
                                                      : 0);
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

bool Transaction::provide_room(const Program& program, const ShapePlan& plan) {
  bool plan_holds = true;

  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const VariableUse& use = layout_.variables[index];
    if (!use.output || !outputs_[*use.output].requested ||
        program.outputs[*use.output].is_dynamic) {
      continue;
    }

    Entry& entry = entries_[index];
    const ProgramOutput& output = program.outputs[*use.output];
    const Layout& layout = planned_layout(plan, output);

    if (!output.growth) {
      if (entry.spare.dtype() == layout.dtype && entry.spare.shape() == layout.shape) {
        outputs_[*use.output].tensor = std::exchange(entry.spare, {});
      }
    } else if (entry.current().reserve(layout.shape,
                                       resolve_axis(output.growth->axis, layout.rank()))) {
      inputs_[*use.input] = entry.current().value();
      plan_holds = false;
    }
  }
  return plan_holds;
}

void Transaction::commit(const Program& program, const ShapePlan& plan,
                         std::span<CallOutput> outputs) noexcept {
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

    const ProgramOutput& output = program.outputs[*use.output];
    if (output.growth) {
      const Shape& shape = planned_layout(plan, output).shape;
      entry.slot->extend(shape, resolve_axis(output.growth->axis, shape.size()));
    } else {
      Tensor old = entry.slot->replace(std::move(outputs_[*use.output].tensor),
                                       use.input && !use.is_assigned_once);
      entry.spare = output.is_dynamic ? Tensor() : std::move(old);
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
