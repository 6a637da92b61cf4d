#pragma once

#include "ops/pointwise/pointwise.h"

namespace headrace {

/// A value inside an expansion, with arithmetic, so that a formula reads as one. A number takes the
/// type of the term beside it.
class Term {
 public:
  Term(Expansion& node, Value* value) : node_(&node), value_(value) {}

  // NOLINTNEXTLINE(google-explicit-constructor): it is the value
  operator Value*() const { return value_; }

  Expansion& node() const { return *node_; }

  const Facts& facts() const { return value_->facts; }

  DataType dtype() const { return value_->facts.dtype; }

  Term to(DataType dtype) const { return {*node_, cast(*node_, value_, dtype)}; }

  /// The function of this term and the others, which are terms, values or numbers.
  template <class... Others>
  Term then(Function function, const Others&... others) const {
    return {*node_, headrace::apply(*node_, function, {value_, operand(others)...})};
  }

  /// An operator of the default domain, whose first input is this term.
  Term apply(std::string_view type, std::vector<Value*> others = {},
             const Attributes& attributes = {}) const {
    others.insert(others.begin(), value_);
    return {*node_, node_->apply(type, std::move(others), attributes)};
  }

  Term like(double number) const { return {*node_, node_->scalar(value_, number)}; }

  Term at_least(double lowest) const { return then(Function::maximum, lowest); }

  Term at_most(double highest) const { return then(Function::minimum, highest); }

  Term operator+(const auto& other) const { return then(Function::add, other); }

  Term operator-(const auto& other) const { return then(Function::subtract, other); }

  Term operator*(const auto& other) const { return then(Function::multiply, other); }

  Term operator/(const auto& other) const { return then(Function::divide, other); }

  Term operator<(const auto& other) const { return then(Function::less, other); }

  Term operator<=(const auto& other) const { return then(Function::less_or_equal, other); }

  /// Leaves out the step when the factor is 1.
  Term scaled(double factor) const { return factor == 1 ? *this : *this * factor; }

  /// Leaves out the step when the addend is null.
  Term plus_optional(Value* addend) const { return addend == nullptr ? *this : *this + addend; }

 private:
  template <class T>
  Value* operand(const T& other) const {
    if constexpr (std::is_arithmetic_v<T>) {
      return like(static_cast<double>(other));
    } else {
      return other;
    }
  }

  Expansion* node_;
  Value* value_;
};

inline Term select(const Term& condition, Value* if_true, Value* if_false) {
  return condition.then(Function::select, if_true, if_false);
}

}  // namespace headrace
