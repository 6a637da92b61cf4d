#pragma once

#include <functional>
#include <optional>

#include "graph/expansion.h"
#include "lowering/emit/kernel_registry.h"
#include "runtime/device/device.h"
#include "runtime/plans/slice_rule.h"

namespace headrace {

class Conversion;
class Emitter;
class LoweringListener;

/// Emits the kernels of one node: takes its inputs' handles, and sets its outputs'.
using Converter = std::function<void(Conversion&, Emitter&)>;

/// An operation that brings its node's converter, so that none is looked up for it.
class OwnConverter {
 public:
  virtual const Converter& converter() const = 0;

 protected:
  ~OwnConverter() = default;
};

class ConverterRegistry {
 public:
  /// Stands for every device that has no converter of its own for the operator.
  static constexpr std::string_view any_device{};

  void add(std::string_view domain, std::string_view type, int first_opset, Converter converter,
           std::string_view device = any_device) {
    by_device_[std::string(device)].add(domain, type, first_opset, std::move(converter));
  }

  const Converter& find(const Operator& op, std::string_view device) const {
    if (const auto* own = dynamic_cast<const OwnConverter*>(op.operation.get())) {
      return own->converter();
    }

    for (const std::string_view candidate : {device, any_device}) {
      const auto converters = by_device_.find(candidate);
      if (converters == by_device_.end()) {
        continue;
      }
      if (const Converter* converter = converters->second.find(op.domain, op.type, op.opset)) {
        return *converter;
      }
    }
    fail<UnsupportedError>("the device '{}' has no converter for {}", device, op.type);
  }

 private:
  std::map<std::string, VersionedRegistry<Converter>, std::less<>> by_device_;
};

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

  /// May be null.
  LoweringListener* listener = nullptr;

  /// How many programs lie around the one that is lowered, and the sum of their nodes.
  std::size_t nesting = 0;
  std::size_t enclosing_nodes = 0;
};

}  // namespace headrace
