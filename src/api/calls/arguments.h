#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/hash.h"
#include "base/range.h"
#include "headrace/value_info.h"
#include "runtime/program/call.h"

// Checks on what a caller passes. Each throws an `InputError` that names the argument.

namespace headrace {

/// Finds a model's inputs or outputs by name. They must outlive it.
class NameIndex {
 public:
  NameIndex() = default;

  /// `kind` is "input" or "output".
  NameIndex(std::span<const ValueInfo> values, std::string_view kind);

  /// The error for an unknown name lists those that the model has.
  std::size_t at(std::string_view name) const;

 private:
  std::span<const ValueInfo> values_;
  std::string_view kind_;
  FlatMap<std::string_view, std::size_t> positions_;
};

/// The addresses from an array's lowest byte to just past its highest. Empty for any other value.
Range addresses_of(const Tensor& tensor);

void check_inputs(std::span<const ValueInfo> declared, std::span<const Tensor> inputs);

void check_variable(std::string_view name, const ValueInfo& declared, const Tensor& value);

/// Their types and shapes are checked against the plan, by the executor. `updated_inputs` has for
/// each output the input that may be its very buffer, if any.
void check_output_buffers(std::span<const ValueInfo> declared, std::span<const CallOutput> outputs,
                          std::span<const std::optional<std::size_t>> updated_inputs,
                          std::span<const ValueInfo> declared_inputs,
                          std::span<const Tensor> inputs);

/// The outputs whose buffers on the host would be refused there for overlapping an input.
std::vector<std::size_t> find_buffers_over_inputs(
    std::span<const ValueInfo> declared, std::span<const CallOutput> outputs,
    std::span<const std::optional<std::size_t>> updated_inputs, std::span<const Tensor> inputs);

/// For an error that some node finds in shapes that passed `check_inputs`: what the inputs were,
/// and which of them disagree on a size that the model gives one name.
std::string describe_inputs(std::span<const ValueInfo> declared, std::span<const Tensor> inputs);

/// A tensor from the caller must be on the host or on the model's device.
void check_device(const Device& device, const Tensor& tensor, std::string_view role,
                  const ValueInfo& declared);

}  // namespace headrace
