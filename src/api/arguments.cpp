#include "api/arguments.h"

#include <fmt/ranges.h>

#include <map>

#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"

namespace headrace {
namespace {

/// A decoder has dozens of inputs, and the first few tell the story.
constexpr std::size_t most_inputs_described = 8;

std::string describe(const Dimension& dimension) {
  if (const auto* size = std::get_if<std::int64_t>(&dimension)) {
    return std::to_string(*size);
  }
  const auto* name = std::get_if<std::string>(&dimension);
  return name == nullptr ? "?" : *name;
}

std::string describe(const Tensor& tensor) {
  if (!tensor.is_array()) {
    return tensor.is_sequence() ? fmt::format("a sequence of {}", tensor.dtype()) : "none";
  }
  return fmt::format("{}{}", tensor.dtype(), to_string(tensor.shape()));
}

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
  return input.dtype() == declared.dtype && input.is_sequence() == declared.is_sequence &&
         (input.is_sequence() || !declared.shape || fits(*declared.shape, input.shape()));
}

bool is_aligned(const Tensor& tensor) {
  if (tensor.is_sequence()) {
    return std::ranges::all_of(tensor.items(), is_aligned);
  }
  return (reinterpret_cast<std::uintptr_t>(tensor.data()) & (size_of(tensor.dtype()) - 1)) == 0;
}

/// The addresses from a tensor's lowest byte to just past its highest.
std::pair<std::intptr_t, std::intptr_t> extent_of(const Tensor& tensor) {
  const auto first = reinterpret_cast<std::intptr_t>(tensor.data());
  const Range reach = reach_of(tensor);
  return {first + reach.first, first + reach.end()};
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

std::string describe(const ValueInfo& value) {
  if (value.is_sequence) {
    return fmt::format("a sequence of {}", value.dtype);
  }
  if (!value.shape) {
    return fmt::format("{} of any shape", value.dtype);
  }

  std::vector<std::string> sizes;
  for (const Dimension& dimension : *value.shape) {
    sizes.push_back(describe(dimension));
  }
  return fmt::format("{}[{}]", value.dtype, fmt::join(sizes, ", "));
}

std::size_t index_by_name(std::span<const ValueInfo> values, std::string_view name,
                          std::string_view kind) {
  const auto found = std::ranges::find(values, name, &ValueInfo::name);
  if (found != values.end()) {
    return found - values.begin();
  }

  std::vector<std::string> names;
  for (const ValueInfo& value : values) {
    names.push_back(fmt::format("'{}'", value.name));
  }
  fail<InputError>("the model has no {0} named '{1}'; its {0}s are {2}", kind, name,
                   names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", ")));
}

bool may_overlap(const Tensor& left, const Tensor& right) {
  if (!left.is_array() || !right.is_array() || left.element_count() == 0 ||
      right.element_count() == 0) {
    return false;
  }

  const auto [left_low, left_high] = extent_of(left);
  const auto [right_low, right_high] = extent_of(right);
  return left_low < right_high && right_low < left_high;
}

void check_inputs(std::span<const ValueInfo> declared, std::span<const Tensor> inputs) {
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const ValueInfo& expected = declared[index];
    const Tensor& input = inputs[index];

    if (!input) {
      fail<InputError>("input '{}' is missing; expected {}", expected.name, describe(expected));
    }
    if (!fits(expected, input)) {
      fail<InputError>("input '{}': expected {}, but got {}", expected.name, describe(expected),
                       describe(input));
    }
    if (!is_aligned(input)) {
      fail<InputError>("input '{}' is not aligned to the size of its elements", expected.name);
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
    fail<InputError>("variable '{}': expected {}, but the session has {}", name, describe(declared),
                     describe(value));
  }
}

void check_output_buffers(std::span<const ValueInfo> declared, std::span<const CallOutput> outputs,
                          std::span<const ValueInfo> declared_inputs,
                          std::span<const Tensor> inputs) {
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
    if (declared[index].is_sequence || declared[index].is_optional) {
      refuse("is given, but that output is not a plain tensor");
    }
    if (!buffer.is_array() || !buffer.is_contiguous() || !is_aligned(buffer)) {
      refuse("must be contiguous and aligned");
    }

    for (std::size_t other = 0; other < inputs.size(); ++other) {
      if (may_overlap(buffer, inputs[other])) {
        refuse(fmt::format("overlaps input '{}'", declared_inputs[other].name));
      }
    }
    for (std::size_t other = 0; other < index; ++other) {
      if (may_overlap(buffer, outputs[other].tensor)) {
        refuse(fmt::format("overlaps the buffer for output '{}'", declared[other].name));
      }
    }
  }
}

std::string describe_inputs(std::span<const ValueInfo> declared, std::span<const Tensor> inputs) {
  std::vector<std::string> parts;
  for (std::size_t index = 0; index < std::min(inputs.size(), most_inputs_described); ++index) {
    parts.push_back(fmt::format("'{}' {}", declared[index].name, describe(inputs[index])));
  }
  if (inputs.size() > most_inputs_described) {
    parts.push_back(fmt::format("and {} more", inputs.size() - most_inputs_described));
  }

  return fmt::format("the inputs were {}{}", fmt::join(parts, ", "),
                     find_disagreement(declared, inputs));
}

}  // namespace headrace
