#include "api/calls/arguments.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory_resource>
#include <tuple>

#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"
#include "base/strings.h"
#include "headrace/text.h"

namespace headrace {
namespace {

/// A decoder has dozens of inputs, and the first few tell the story.
constexpr std::size_t most_inputs_described = 8;

bool fits(const std::vector<Dimension>& declared, const Shape& shape) {
  if (declared.empty() && shape.size() == 1) {
    return shape[0] == 1;
  }

  return std::ranges::equal(declared, shape, [](const Dimension& dimension, std::int64_t size) {
    const auto* fixed = std::get_if<std::int64_t>(&dimension);
    return fixed == nullptr || *fixed < 0 || *fixed == size;
  });
}

bool fits(const ValueInfo& declared, const Tensor& input) {
  if (input.is_none()) {
    return declared.is_optional;
  }
  if (input.is_map()) {
    return input.dtype() == declared.dtype && input.map_keys().dtype() == declared.key_type &&
           (input.map_values().shape().size() == 2) == declared.is_sequence;
  }
  return input.dtype() == declared.dtype && input.is_sequence() == declared.is_sequence &&
         declared.key_type == DataType::undefined &&
         (input.is_sequence() || !declared.shape || fits(*declared.shape, input.shape()));
}

bool is_aligned(const Tensor& tensor) {
  if (tensor.is_sequence()) {
    return std::ranges::all_of(tensor.items(), is_aligned);
  }
  if (tensor.is_map()) {
    return is_aligned(tensor.map_keys()) && is_aligned(tensor.map_values());
  }

  const std::size_t alignment = std::min(size_of(tensor.dtype()), alignof(std::string_view));
  return (reinterpret_cast<std::uintptr_t>(tensor.data()) & (alignment - 1)) == 0;
}

void check_text(const ValueInfo& declared, const Tensor& input) {
  // A plan is made from shapes alone.
  if (input.is_array() && input.data() == nullptr) {
    return;
  }

  try {
    require_utf8(input);
  } catch (InputError& error) {
    add_context(error, fmt::format("input '{}'", declared.name));
    throw;
  }
}

bool are_one(const Tensor& input, const Tensor& buffer) {
  return input.is_array() && input.data() == buffer.data() && input.shape() == buffer.shape() &&
         input.is_contiguous();
}

/// An input or a buffer for an output.
struct Argument {
  Range addresses;
  bool is_buffer = false;
  std::size_t index = 0;
};

/// Calls `visit(output, other)` for buffers that overlap another argument. Inputs may overlap each
/// other.
template <class Visitor>
void for_each_overlap(std::span<Argument> arguments, const Visitor& visit) {
  std::ranges::sort(arguments, {}, [](const Argument& argument) {
    return std::tuple(argument.addresses.first, argument.is_buffer, argument.index);
  });

  // Of those so far, the input and the buffer that end last.
  std::array<const Argument*, 2> furthest{};

  for (const Argument& argument : arguments) {
    for (const Argument* earlier : furthest) {
      if (earlier != nullptr && (earlier->is_buffer || argument.is_buffer) &&
          earlier->addresses.end() > argument.addresses.first) {
        const Argument& buffer = argument.is_buffer ? argument : *earlier;
        const Argument& other = argument.is_buffer ? *earlier : argument;
        visit(buffer.index, other);
      }
    }

    const Argument*& last = furthest[argument.is_buffer ? 1 : 0];
    if (last == nullptr || argument.addresses.end() > last->addresses.end()) {
      last = &argument;
    }
  }
}

/// Refuses a buffer that is unfit by itself, and visits the overlaps of the others.
template <class Visitor>
void survey_buffers(std::span<const ValueInfo> declared, std::span<const CallOutput> outputs,
                    std::span<const std::optional<std::size_t>> updated_inputs,
                    std::span<const Tensor> inputs, const Visitor& visit) {
  if (std::ranges::none_of(outputs, &Tensor::operator bool, & CallOutput::tensor)) {
    return;
  }

  // Room for a hundred, so that an ordinary call stays off the heap.
  std::array<std::byte, 4096> room;
  std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
  std::pmr::vector<Argument> arguments(&memory);
  arguments.reserve(inputs.size() + outputs.size());

  const auto add = [&](const Tensor& tensor, bool is_buffer, std::size_t index) {
    if (const Range addresses = addresses_of(tensor); addresses.count > 0) {
      arguments.push_back({addresses, is_buffer, index});
    }
  };

  // Such an input is left out, since its buffer stands for it.
  std::pmr::vector<bool> is_updated(inputs.size(), false, &memory);

  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const Tensor& buffer = outputs[index].tensor;
    if (!buffer) {
      continue;
    }

    const auto refuse = [&](std::string_view fault) {
      fail<InputError>("the buffer for output '{}' {}", declared[index].name, fault);
    };

    if (!outputs[index].requested) {
      refuse("is given, but that output is not requested");
    }
    if (declared[index].is_sequence || declared[index].is_optional ||
        declared[index].key_type != DataType::undefined) {
      refuse("is given, but that output is not a plain tensor");
    }
    if (declared[index].dtype == DataType::string) {
      refuse("is given, but has no room for the text of strings");
    }
    if (!buffer.is_array() || !buffer.is_contiguous() || !is_aligned(buffer)) {
      refuse("must be contiguous and aligned");
    }
    add(buffer, true, index);

    if (const std::optional input = updated_inputs[index]; input && *input < inputs.size()) {
      is_updated[*input] = is_updated[*input] || are_one(inputs[*input], buffer);
    }
  }

  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (!is_updated[index]) {
      add(inputs[index], false, index);
    }
    if (inputs[index].is_sequence()) {
      for (const Tensor& item : inputs[index].items()) {
        add(item, false, index);
      }
    }
  }
  for_each_overlap(arguments, visit);
}

[[noreturn]] void refuse_overlap(const ValueInfo& output, std::string_view role,
                                 const ValueInfo& other) {
  fail<InputError>("the buffer for output '{}' overlaps {} '{}'", output.name, role, other.name);
}

std::string find_disagreement(std::span<const ValueInfo> declared, std::span<const Tensor> inputs) {
  std::map<std::string_view, std::pair<std::string_view, std::int64_t>> first_uses;

  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const ValueInfo& input = declared[index];

    for (std::size_t axis = 0;
         input.shape && inputs[index].is_array() && axis < input.shape->size(); ++axis) {
      const auto* name = std::get_if<std::string>(&(*input.shape)[axis]);
      if (name == nullptr) {
        continue;
      }

      const std::int64_t size = inputs[index].shape()[axis];
      const auto [other, expected] = first_uses.try_emplace(*name, input.name, size).first->second;
      if (size != expected && other != input.name) {
        return fmt::format("; input '{}' has {} = {}, but '{}' has {}", input.name, *name, size,
                           other, expected);
      }
    }
  }
  return {};
}

}  // namespace

NameIndex::NameIndex(std::span<const ValueInfo> values, std::string_view kind)
    : values_(values), kind_(kind) {
  for (std::size_t index = 0; index < values.size(); ++index) {
    positions_.try_emplace(values[index].name, index);
  }
}

std::size_t NameIndex::at(std::string_view name) const {
  if (const auto found = positions_.find(name); found != positions_.end()) {
    return found->second;
  }

  std::vector<std::string> names;
  for (const ValueInfo& value : values_) {
    names.push_back(fmt::format("'{}'", value.name));
  }
  fail<InputError>("the model has no {0} named '{1}'; its {0}s are {2}", kind_, name,
                   names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", ")));
}

Range addresses_of(const Tensor& tensor) {
  const Range reach = tensor.is_array() ? reach_of(tensor) : Range();
  return {reinterpret_cast<std::intptr_t>(tensor.data()) + reach.first, reach.count};
}

void check_inputs(std::span<const ValueInfo> declared, std::span<const Tensor> inputs) {
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const ValueInfo& expected = declared[index];
    const Tensor& input = inputs[index];

    if (!input) {
      fail<InputError>("input '{}' is missing; expected {}", expected.name, format_type(expected));
    }
    if (!fits(expected, input)) {
      fail<InputError>("input '{}': expected {}, but got {}", expected.name, format_type(expected),
                       format_type(input));
    }
    if (!is_aligned(input)) {
      fail<InputError>("input '{}' is not aligned to the size of its elements", expected.name);
    }
    if (holds_strings(input)) {
      check_text(expected, input);
    }
  }
}

void check_device(const Device& device, const Tensor& tensor, std::string_view role,
                  const ValueInfo& declared) {
  if (!tensor.is_on_host() && device_of(tensor) != &device) {
    fail<InputError>("{} '{}' is on {}, but the model runs on {}", role, declared.name,
                     tensor.device(), device.label());
  }
}

void check_variable(std::string_view name, const ValueInfo& declared, const Tensor& value) {
  if (!fits(declared, value)) {
    fail<InputError>("variable '{}': expected {}, but the session has {}", name,
                     format_type(declared), format_type(value));
  }
}

void check_output_buffers(std::span<const ValueInfo> declared, std::span<const CallOutput> outputs,
                          std::span<const std::optional<std::size_t>> updated_inputs,
                          std::span<const ValueInfo> declared_inputs,
                          std::span<const Tensor> inputs) {
  survey_buffers(
      declared, outputs, updated_inputs, inputs, [&](std::size_t output, const Argument& other) {
        refuse_overlap(declared[output], other.is_buffer ? "the buffer for output" : "input",
                       (other.is_buffer ? declared : declared_inputs)[other.index]);
      });
}

std::vector<std::size_t> find_buffers_over_inputs(
    std::span<const ValueInfo> declared, std::span<const CallOutput> outputs,
    std::span<const std::optional<std::size_t>> updated_inputs, std::span<const Tensor> inputs) {
  std::vector<std::size_t> found;

  // One buffer's overlaps come in a row, unless buffers overlap each other, which is refused.
  survey_buffers(
      declared, outputs, updated_inputs, inputs, [&](std::size_t output, const Argument& other) {
        if (other.is_buffer) {
          refuse_overlap(declared[output], "the buffer for output", declared[other.index]);
        }
        if (outputs[output].tensor.is_on_host() && (found.empty() || found.back() != output)) {
          found.push_back(output);
        }
      });
  return found;
}

std::string describe_inputs(std::span<const ValueInfo> declared, std::span<const Tensor> inputs) {
  std::vector<std::string> parts;
  for (std::size_t index = 0; index < std::min(inputs.size(), most_inputs_described); ++index) {
    parts.push_back(fmt::format("'{}' {}", declared[index].name, format_type(inputs[index])));
  }
  if (inputs.size() > most_inputs_described) {
    parts.push_back(fmt::format("and {} more", inputs.size() - most_inputs_described));
  }

  return fmt::format("the inputs were {}{}", fmt::join(parts, ", "),
                     find_disagreement(declared, inputs));
}

}  // namespace headrace
