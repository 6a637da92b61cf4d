#include "graph/inference.h"

#include <fmt/ranges.h>

#include <functional>

#include "base/data_types.h"
#include "base/elements.h"
#include "base/errors.h"

namespace headrace {

Facts Facts::of(const Tensor& tensor) {
  return {.dtype = tensor.dtype(), .shape = to_dims(tensor.shape()), .elements = tensor};
}

Facts Facts::detached() const {
  Facts facts{.dtype = dtype,
              .shape = shape,
              .is_sequence = is_sequence,
              .is_optional = is_optional,
              .key_type = key_type};
  if (facts.shape) {
    std::ranges::replace_if(*facts.shape, std::not_fn(&Dim::is_number), Dim::unknown());
  }
  return facts;
}

const Facts& Inference::input(std::size_t index) const {
  if (!has_input(index)) {
    fail<ModelError>("input {} is required", index);
  }
  return *inputs_[index];
}

bool Inference::has_ranks() const {
  return std::ranges::all_of(
      inputs_, [](const Facts* facts) { return facts == nullptr || facts->shape.has_value(); });
}

std::optional<Contents> Inference::contents(std::size_t index) const {
  const Facts& facts = input(index);
  if (!is_integer(facts.dtype) && facts.dtype != DataType::boolean) {
    fail<ModelError>("input {} must hold integers, but holds {}", index, facts.dtype);
  }

  if (facts.elements) {
    const std::vector<std::int64_t> integers = read_integers(facts.elements);
    return Contents(integers.begin(), integers.end());
  }
  if (facts.contents || !facts.has_fixed_shape()) {
    return facts.contents;
  }

  const std::int64_t count = product(*facts.shape).value();
  if (count > max_contents_size) {
    return std::nullopt;
  }
  return Contents(count, Dim::unknown());
}

std::optional<Contents> Inference::numbers(std::size_t index) const {
  std::optional<Contents> elements = contents(index);
  return elements && are_numbers(*elements) ? elements : std::nullopt;
}

Dim Inference::scalar(std::size_t index) const {
  require_one_element(index);
  const std::optional<Contents> elements = contents(index);
  return elements ? elements->front() : Dim::unknown();
}

void Inference::require_one_element(std::size_t index) const {
  if (input(index).shape && surely_differ(product(shape(index)), 1)) {
    fail<InputError>("input {} must have one element, but has the shape {}", index,
                     to_string(shape(index)));
  }
}

void Inference::require_type(std::size_t index, std::initializer_list<DataType> allowed) const {
  if (!std::ranges::contains(allowed, dtype(index))) {
    fail<ModelError>("input {} must hold {}, but holds {}", index,
                     fmt::join(std::span(allowed), " or "), dtype(index));
  }
}

void Inference::require_float32(std::size_t index) const {
  if (dtype(index) != DataType::float32) {
    fail<UnsupportedError>("only float32 is supported, but input {} holds {}", index, dtype(index));
  }
}

void Inference::require_same_type(std::size_t first, std::size_t second) const {
  if (dtype(first) != dtype(second)) {
    fail<ModelError>("inputs {} and {} must have one type, but hold {} and {}", first, second,
                     dtype(first), dtype(second));
  }
}

void Inference::set_rank(std::size_t rank, std::size_t output) {
  outputs_[output].shape.emplace().resize(rank, Dim::unknown());
}

void Inference::prove(bool condition) {
  if (findings_ != nullptr) {
    findings_->is_proved = condition;
  }
}

void Inference::set_depth(const Dims& sizes) {
  if (findings_ != nullptr) {
    findings_->depth = sizes;
  }
}

void Inference::mark_moved(std::size_t input) {
  if (findings_ != nullptr) {
    findings_->moved_inputs.push_back(input);
  }
}

void Inference::mark_row_table() {
  if (findings_ != nullptr) {
    findings_->gives_row_table = true;
  }
}

void Inference::mark_view() {
  if (findings_ != nullptr) {
    findings_->is_view = true;
  }
}

bool Inference::surely_broadcast(std::size_t first) const {
  const Dims& result = output().shape.value();

  for (std::size_t index = first; index < input_count(); ++index) {
    const Dims& operand = shape(index);
    if (operand.size() > result.size() ||
        !std::equal(operand.begin(), operand.end(), result.end() - operand.size(),
                    [](const Dim& size, const Dim& full) { return size == 1 || size == full; })) {
      return false;
    }
  }
  return true;
}

void Inference::link(const AxisLink& link) {
  if (findings_ != nullptr) {
    findings_->axis_links.push_back(link);
  }
}

void Inference::add_twin(const TwinAxis& twin) {
  if (findings_ != nullptr) {
    findings_->twin_axes.push_back(twin);
  }
}

void Inference::add_extension(const Extension& extension) {
  if (findings_ != nullptr) {
    findings_->extensions.push_back(extension);
  }
}

void Inference::mark_updated(std::size_t input) {
  if (findings_ != nullptr) {
    findings_->updated_input = input;
  }
}

void Inference::link_broadcast_axes(std::size_t input, std::size_t mixed) {
  const std::size_t rank = shape(input).size();
  const std::size_t output_rank = output().shape.value().size();

  for (std::size_t axis = 0; axis + mixed < rank; ++axis) {
    link_axis(input, axis, output_rank - rank + axis);
  }
}

void Inference::link_like_others(std::size_t input) {
  const std::size_t rank = shape(input).size();
  const std::size_t output_rank = output().shape.value().size();

  for (std::size_t axis = 0; findings_ != nullptr && axis < rank; ++axis) {
    const std::size_t output_axis = output_rank - rank + axis;
    if (std::ranges::contains(findings_->axis_links, output_axis, &AxisLink::output_axis)) {
      link_axis(input, axis, output_axis);
    }
  }
}

void Inference::link_axes_but(std::size_t input, std::size_t mixed_axis) {
  for (std::size_t axis = 0; axis < shape(input).size(); ++axis) {
    if (axis == mixed_axis) {
      continue;
    }

    link_axis(input, axis, axis);
    for (std::size_t output = 1; output < output_count(); ++output) {
      add_twin({axis, output, axis});
    }
  }
}

}  // namespace headrace
