#pragma once

#include <functional>
#include <optional>

#include "graph/expansion.h"
#include "lowering/emit/kernel_registry.h"
#include "runtime/device/device.h"

namespace headrace {

class LoweringListener;
struct SliceSettings;

/// As `Operation::convert`.
using Converter = std::function<void(Conversion&, Emitter&)>;

/// By a device's name, the converters that it has in place of the operations' own.
using ConverterRegistry = std::map<std::string, VersionedRegistry<Converter>, std::less<>>;

/// All that Headrace knows of operators and devices. It is a plain value, so a model can have one
/// of its own that differs from the built-in one.
struct Registries {
  OperatorRegistry operators;
  ConverterRegistry converters;
  KernelRegistry kernels;
};

/// What a graph is lowered for.
struct Target {
  const Registries& registries;
  const Device& device;
  int threads = 1;

  /// The most logical streams. By default, those that nodes name, or else as many as pay.
  std::optional<int> streams{};

  /// Null if nothing is to be sliced.
  std::shared_ptr<const SliceSettings> slicing{};

  /// What `operand_type` takes.
  DataType precision = DataType::float32;

  /// As in `Operands`.
  bool allows_tf32 = false;

  /// Whether an output that is an input or a constant, reshaped at most, shares its memory. Such an
  /// output is dynamic, so this is for a loop's body and for what gives that body its results.
  bool passes_values_on = false;

  std::span<LoweringListener* const> listeners{};

  /// How many programs lie around the one that is lowered, and the sum of their nodes.
  std::size_t nesting = 0;
  std::size_t enclosing_nodes = 0;
};

}  // namespace headrace
