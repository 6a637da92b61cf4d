#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "headrace/shape.h"

namespace headrace {

struct Expression;
struct Value;
class SymbolTable;

/// An integer that may not be known until a call: a number, an expression over the sizes of other
/// values, or unknown. Shape rules are written once on this type. At load they see expressions, and
/// in the shape stage only numbers, for which the arithmetic is plain and checked for overflow.
class Dim {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): a number is a Dim
  Dim(std::int64_t value = 0) : value_(value) {}

  explicit Dim(const Expression& expression) : expression_(&expression) {}

  static Dim unknown();

  bool is_number() const { return expression_ == nullptr; }

  bool is_unknown() const;

  /// Only for a number.
  std::int64_t value() const { return value_; }

  /// Only for what is neither a number nor unknown.
  const Expression& expression() const { return *expression_; }

  /// Whether it is sure to be zero or more.
  bool is_non_negative() const;

  /// Whether the two are sure to be equal at every call. So `a != b` does not say that they differ.
  friend bool operator==(const Dim& left, const Dim& right) {
    return left.expression_ == right.expression_ && left.value_ == right.value_ &&
           (left.is_number() || !left.is_unknown());
  }

  /// An arbitrary order, for keys.
  friend bool operator<(const Dim& left, const Dim& right);

 private:
  std::int64_t value_ = 0;
  const Expression* expression_ = nullptr;
};

using Dims = PerAxis<Dim>;

Dim operator+(const Dim& left, const Dim& right);
Dim operator-(const Dim& left, const Dim& right);
Dim operator*(const Dim& left, const Dim& right);

/// Rounds down. Throws `InputError` if the divisor is zero.
Dim floor_divide(const Dim& dividend, const Dim& divisor);

/// The quotient, if it is sure to leave no remainder.
std::optional<Dim> divide_exactly(const Dim& dividend, const Dim& divisor);

/// The size that two sizes broadcast to. Throws `InputError` if they are sure not to.
Dim broadcast(const Dim& left, const Dim& right);

inline bool surely_differ(const Dim& left, const Dim& right) {
  return left.is_number() && right.is_number() && left.value() != right.value();
}

/// Whether `other` is sure to be zero at every call where `size` is.
bool zero_implies_zero(const Dim& size, const Dim& other);

/// Whether no size is unknown, and `test` holds for each value whose axes their symbols stand for.
bool all_symbols_of(std::span<const Dim> sizes, const std::function<bool(const Value*)>& test);

std::string to_string(const Dim& dim);

/// Expressions are kept in a normal form, once each, so equal ones have one address.
struct Expression {
  enum class Kind : std::uint8_t { unknown, symbol, polynomial, quotient, broadcast };

  /// The factors are symbols, quotients and broadcasts, in order, and may repeat.
  using Monomial = std::vector<Dim>;

  Kind kind = Kind::unknown;

  /// A symbol stands for the size of this axis of this value.
  Value* value = nullptr;
  std::size_t axis = 0;

  /// A polynomial's coefficients.
  std::map<Monomial, std::int64_t> terms;

  /// A quotient's dividend and divisor, or the sizes that are broadcast.
  std::vector<Dim> operands;

  SymbolTable* table = nullptr;
  std::size_t serial_number = 0;

  /// How long it is when written out.
  std::size_t length = 1;
};

/// Owns the expressions of one graph.
class SymbolTable {
 public:
  Dim symbol(Value& value, std::size_t axis);

  /// Unknown if the expression is too long to be of use.
  Dim intern(Expression expression);

 private:
  struct ByContents {
    bool operator()(const Expression& left, const Expression& right) const;
  };

  std::set<Expression, ByContents> expressions_;
};

}  // namespace headrace
