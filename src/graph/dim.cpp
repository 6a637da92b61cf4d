#include "graph/dim.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "base/errors.h"

namespace headrace {
namespace {

using Kind = Expression::Kind;
using Monomial = Expression::Monomial;
using Terms = std::map<Monomial, std::int64_t>;

/// Bounds the work of evaluating an expression. Real models stay under a tenth of it; beyond it a
/// size simply gets a symbol of its own.
constexpr std::size_t max_expression_length = 128;

const Expression& unknown_expression() {
  static const Expression expression;
  return expression;
}

SymbolTable& table_of(const Dim& left, const Dim& right) {
  return *(left.is_number() ? right : left).expression().table;
}

Terms terms_of(const Dim& dim) {
  if (dim.is_number()) {
    return {{Monomial(), dim.value()}};
  }
  if (dim.expression().kind == Kind::polynomial) {
    return dim.expression().terms;
  }
  return {{Monomial{dim}, 1}};
}

Dim from_terms(Terms terms, SymbolTable& table) {
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  if (terms.empty()) {
    return 0;
  }

  const auto& [factors, coefficient] = *terms.begin();
  if (terms.size() == 1 && factors.empty()) {
    return coefficient;
  }
  if (terms.size() == 1 && factors.size() == 1 && coefficient == 1) {
    return factors.front();
  }
  return table.intern({.kind = Kind::polynomial, .terms = std::move(terms)});
}

/// The quotient, if the divisor is a single term that divides every term of the dividend.
std::optional<Terms> divide_terms(const Terms& dividend, const Terms& divisor) {
  const auto& [divisor_factors, divisor_coefficient] = *divisor.begin();
  if (divisor.size() != 1 || divisor_coefficient <= 0) {
    return std::nullopt;
  }

  Terms quotient;
  for (const auto& [factors, coefficient] : dividend) {
    if (coefficient % divisor_coefficient != 0 ||
        !std::includes(factors.begin(), factors.end(), divisor_factors.begin(),
                       divisor_factors.end())) {
      return std::nullopt;
    }

    Monomial rest;
    std::set_difference(factors.begin(), factors.end(), divisor_factors.begin(),
                        divisor_factors.end(), std::back_inserter(rest));
    quotient[rest] = coefficient / divisor_coefficient;
  }
  return quotient;
}

std::vector<Dim> broadcast_operands(const Dim& dim) {
  return dim.expression().kind == Kind::broadcast ? dim.expression().operands : std::vector{dim};
}

[[noreturn]] void throw_overflow() {
  fail<InputError>("a size does not fit in 64 bits");
}

}  // namespace

Dim Dim::unknown() {
  return Dim(unknown_expression());
}

bool Dim::is_unknown() const {
  return expression_ == &unknown_expression();
}

bool Dim::is_non_negative() const {
  if (is_number()) {
    return value_ >= 0;
  }

  const auto all_non_negative = [](const std::vector<Dim>& dims) {
    return std::ranges::all_of(dims, &Dim::is_non_negative);
  };

  return !is_unknown() && all_non_negative(expression_->operands) &&
         std::ranges::all_of(expression_->terms, [&](const auto& term) {
           return term.second >= 0 && all_non_negative(term.first);
         });
}

bool operator<(const Dim& left, const Dim& right) {
  const auto key = [](const Dim& dim) {
    return std::pair(dim.is_number() ? 0 : dim.expression_->serial_number + 1, dim.value_);
  };
  return key(left) < key(right);
}

Dim operator+(const Dim& left, const Dim& right) {
  if (left.is_number() && right.is_number()) {
    std::int64_t sum = 0;
    if (__builtin_add_overflow(left.value(), right.value(), &sum)) {
      throw_overflow();
    }
    return sum;
  }
  if (left.is_unknown() || right.is_unknown()) {
    return Dim::unknown();
  }

  Terms sum = terms_of(left);
  for (const auto& [factors, coefficient] : terms_of(right)) {
    if (__builtin_add_overflow(sum[factors], coefficient, &sum[factors])) {
      return Dim::unknown();
    }
  }
  return from_terms(std::move(sum), table_of(left, right));
}

Dim operator-(const Dim& left, const Dim& right) {
  return left + right * -1;
}

Dim operator*(const Dim& left, const Dim& right) {
  if (left.is_number() && right.is_number()) {
    std::int64_t product = 0;
    if (__builtin_mul_overflow(left.value(), right.value(), &product)) {
      throw_overflow();
    }
    return product;
  }
  if (left.is_unknown() || right.is_unknown()) {
    return Dim::unknown();
  }

  Terms product;
  for (const auto& [left_factors, left_coefficient] : terms_of(left)) {
    for (const auto& [right_factors, right_coefficient] : terms_of(right)) {
      Monomial factors;
      std::merge(left_factors.begin(), left_factors.end(), right_factors.begin(),
                 right_factors.end(), std::back_inserter(factors));

      std::int64_t coefficient = 0;
      if (__builtin_mul_overflow(left_coefficient, right_coefficient, &coefficient) ||
          __builtin_add_overflow(product[factors], coefficient, &product[factors])) {
        return Dim::unknown();
      }
    }
  }
  return from_terms(std::move(product), table_of(left, right));
}

Dim floor_divide(const Dim& dividend, const Dim& divisor) {
  if (divisor == 0) {
    fail<InputError>("a size is divided by zero");
  }
  if (divisor == -1) {
    return dividend * -1;
  }
  if (dividend.is_number() && divisor.is_number()) {
    const std::int64_t remainder = dividend.value() % divisor.value();
    const bool was_rounded_up = remainder != 0 && (remainder < 0) != (divisor.value() < 0);
    return dividend.value() / divisor.value() - (was_rounded_up ? 1 : 0);
  }
  if (dividend.is_unknown() || divisor.is_unknown()) {
    return Dim::unknown();
  }

  SymbolTable& table = table_of(dividend, divisor);
  if (auto quotient = divide_terms(terms_of(dividend), terms_of(divisor))) {
    return from_terms(std::move(*quotient), table);
  }
  return table.intern({.kind = Kind::quotient, .operands = {dividend, divisor}});
}

std::optional<Dim> divide_exactly(const Dim& dividend, const Dim& divisor) {
  if (divisor == 0) {
    return std::nullopt;
  }
  const Dim quotient = dividend == divisor ? 1 : floor_divide(dividend, divisor);
  return quotient * divisor == dividend ? std::optional(quotient) : std::nullopt;
}

Dim broadcast(const Dim& left, const Dim& right) {
  if (left == 1 || left == right) {
    return right;
  }
  if (right == 1) {
    return left;
  }
  if (surely_differ(left, right)) {
    fail<InputError>("the sizes {} and {} do not broadcast", left.value(), right.value());
  }
  if (left.is_number() || right.is_number()) {
    return left.is_number() ? left : right;
  }
  if (left.is_unknown() || right.is_unknown()) {
    return Dim::unknown();
  }

  // As a set, so that broadcasting against a size a second time is seen to change nothing.
  const std::vector<Dim> left_sizes = broadcast_operands(left);
  const std::vector<Dim> right_sizes = broadcast_operands(right);
  Expression both{.kind = Kind::broadcast};
  std::set_union(left_sizes.begin(), left_sizes.end(), right_sizes.begin(), right_sizes.end(),
                 std::back_inserter(both.operands));
  return table_of(left, right).intern(std::move(both));
}

bool zero_implies_zero(const Dim& size, const Dim& other) {
  if (size == other || other == 0 || (size - 1).is_non_negative()) {
    return true;
  }
  if (size.is_number() || size.is_unknown() || other.is_number() || other.is_unknown()) {
    return false;
  }

  // A product is zero exactly if one of its factors is, and so is a broadcast.
  const auto factors_of = [](const Expression& whole) {
    if (whole.kind == Kind::broadcast) {
      return whole.operands;
    }
    return whole.terms.size() == 1 ? whole.terms.begin()->first : Monomial();
  };

  if (const Monomial factors = factors_of(size.expression()); !factors.empty()) {
    return std::ranges::all_of(factors,
                               [&](const Dim& factor) { return zero_implies_zero(factor, other); });
  }
  return std::ranges::any_of(factors_of(other.expression()),
                             [&](const Dim& factor) { return zero_implies_zero(size, factor); });
}

bool all_symbols_of(std::span<const Dim> sizes, const std::function<bool(const Value*)>& test) {
  return std::ranges::all_of(sizes, [&](const Dim& size) {
    if (size.is_number() || size.is_unknown()) {
      return size.is_number();
    }

    const Expression& expression = size.expression();
    return (expression.value == nullptr || test(expression.value)) &&
           all_symbols_of(expression.operands, test) &&
           std::ranges::all_of(expression.terms,
                               [&](const auto& term) { return all_symbols_of(term.first, test); });
  });
}

std::string to_string(const Dim& dim) {
  return dim.is_number() ? std::to_string(dim.value()) : "?";
}

bool SymbolTable::ByContents::operator()(const Expression& left, const Expression& right) const {
  // The length comes first, since long expressions often begin alike.
  return std::tie(left.length, left.kind, left.value, left.axis, left.terms, left.operands) <
         std::tie(right.length, right.kind, right.value, right.axis, right.terms, right.operands);
}

Dim SymbolTable::symbol(Value& value, std::size_t axis) {
  return intern({.kind = Kind::symbol, .value = &value, .axis = axis});
}

Dim SymbolTable::intern(Expression expression) {
  const auto add_lengths = [&](const std::vector<Dim>& dims) {
    for (const Dim& dim : dims) {
      expression.length += dim.is_number() ? 1 : dim.expression().length;
    }
  };

  add_lengths(expression.operands);
  for (const auto& term : expression.terms) {
    ++expression.length;
    add_lengths(term.first);
  }
  if (expression.length > max_expression_length) {
    return Dim::unknown();
  }

  expression.table = this;
  expression.serial_number = expressions_.size() + 1;
  return Dim(*expressions_.insert(std::move(expression)).first);
}

}  // namespace headrace
