#pragma once

#include <compare>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <typeindex>

#include "graph/inference.h"

namespace headrace {

class Conversion;
class Emitter;

/// An operator with its attributes parsed. It is immutable, and shared by the nodes that agree on
/// them, and by the programs lowered from those nodes.
class Operation {
 public:
  virtual ~Operation() = default;

  /// The shape-and-type rule. It always states the outputs' types. It states what it can of their
  /// shapes, which in the shape stage is everything, and nothing that a call could prove false.
  virtual void infer(Inference& rule) const = 0;

  /// The converter: emits the kernels of a node, from its inputs' handles, and sets its outputs'.
  virtual void convert(Conversion& node, Emitter& emit) const = 0;

  /// Whether the rule needs this input's elements, and not only its shape.
  virtual bool reads_elements(std::size_t /*input*/) const { return false; }

  /// Whether its result follows from its inputs' shapes alone, so that their data need not exist.
  virtual bool reads_only_shapes() const { return false; }

  /// Shape arithmetic: the first output's elements in terms of sizes, where they follow. It is only
  /// asked, after `infer`, about an int64 or boolean output of a small, fixed shape.
  virtual std::optional<Contents> infer_contents(const Inference& /*rule*/) const {
    return std::nullopt;
  }

  /// Whether it works on whole values, as control flow and sequences do. Only such an operation
  /// takes sequences and optional values. Its rule is for load time alone, and its converter may
  /// give outputs whose shapes are not known before they are computed.
  virtual bool is_dynamic() const { return false; }

  /// A node with an effect is never folded, merged or dropped.
  virtual bool has_effect() const { return false; }
};

/// The domain of the operations that expansions and rewrites make. No file can name them.
inline constexpr std::string_view internal_domain = "headrace.internal";

/// An operation of that domain has a `type_name`. Unless it has no members, it also has an
/// `identity()`: a tuple of all that tells two of its kind apart. A float must be there as its
/// bits, since NaN equals nothing and -0.0 equals 0.0; the strong ordering enforces that.
template <class T>
concept InternalOperation = sizeof(T) == sizeof(Operation) || requires(const T& operation) {
  { operation.identity() <=> operation.identity() } -> std::same_as<std::strong_ordering>;
};

/// One that stands for another operator has a `type()` instead of a `type_name`.
template <InternalOperation T>
std::string_view type_of(const T& operation) {
  if constexpr (requires { operation.type(); }) {
    return operation.type();
  } else {
    return T::type_name;
  }
}

/// Refers to such an operation, and orders it among those of all types by its value.
class OperationKey {
 public:
  template <InternalOperation T>
  explicit OperationKey(const T& operation) : operation_(&operation), precedes_(&precedes<T>) {}

  bool operator<(const OperationKey& other) const {
    const std::type_index type = typeid(*operation_);
    const std::type_index other_type = typeid(*other.operation_);
    return type == other_type ? precedes_(*operation_, *other.operation_) : type < other_type;
  }

 private:
  template <class T>
  static bool precedes(const Operation& left, const Operation& right) {
    if constexpr (sizeof(T) > sizeof(Operation)) {
      return static_cast<const T&>(left).identity() < static_cast<const T&>(right).identity();
    }
    return false;
  }

  const Operation* operation_;
  bool (*precedes_)(const Operation&, const Operation&);
};

/// What a node computes.
struct Operator {
  std::string domain;
  std::string type;
  int opset = 1;
  std::shared_ptr<const Operation> operation;
};

}  // namespace headrace
