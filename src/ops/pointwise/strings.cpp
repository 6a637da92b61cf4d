#include "ops/pointwise/strings.h"

#include <charconv>
#include <cmath>

#include "base/data_types.h"
#include "base/strings.h"
#include "ops/pointwise/elementwise.h"
#include "ops/pointwise/pointwise.h"

namespace headrace {
namespace {

class EqualStrings final : public ElementwiseOperation {
 public:
  static constexpr std::string_view type_name = "EqualStrings";

 private:
  std::size_t arity() const override { return 2; }

  DataType result_type(const Inference& rule) const override {
    rule.require_same_type(0, 1);
    return DataType::boolean;
  }

  std::string_view kernel_name() const override { return "equal_strings"; }

  void compute(const HostLaunch& launch) const override {
    map_elements<std::string_view, std::string_view>(launch, std::equal_to<>());
  }
};

class SelectStrings final : public ElementwiseOperation {
 public:
  static constexpr std::string_view type_name = "SelectStrings";

 private:
  std::size_t arity() const override { return 3; }

  DataType result_type(const Inference& rule) const override {
    rule.require_type(0, {DataType::boolean});
    rule.require_same_type(1, 2);
    return DataType::string;
  }

  std::string_view kernel_name() const override { return "select_strings"; }

  void compute(const HostLaunch& launch) const override {
    map_elements<bool, std::string_view, std::string_view>(
        launch, [](bool condition, std::string_view if_true, std::string_view if_false) {
          return condition ? if_true : if_false;
        });
  }
};

/// The type of 64 bits that holds every number of `dtype`.
DataType widest_like(DataType dtype) {
  if (is_floating(dtype) || is_narrow_float(dtype)) {
    return DataType::float64;
  }
  return dtype == DataType::uint64 ? dtype : DataType::int64;
}

template <class Visitor>
void visit_widest_type(DataType dtype, const Visitor& visitor) {
  // NOLINTNEXTLINE(bugprone-branch-clone): the branches differ in type
  if (dtype == DataType::float64) {
    visitor(double());
  } else if (dtype == DataType::uint64) {
    visitor(std::uint64_t());
  } else {
    visitor(std::int64_t());
  }
}

template <class Number>
std::string print_number(Number number) {
  if constexpr (std::integral<Number>) {
    return fmt::to_string(number);
  } else if (std::isfinite(number)) {
    return fmt::format("{:.8g}", number);
  } else if (std::isnan(number)) {
    return "NaN";
  } else {
    return number > 0 ? "INF" : "-INF";
  }
}

class PrintNumbers final : public ElementwiseOperation {
 public:
  static constexpr std::string_view type_name = "PrintNumbers";

  bool has_effect() const override { return true; }

 private:
  DataType result_type(const Inference& /*rule*/) const override { return DataType::string; }

  std::string_view kernel_name() const override { return "print_numbers"; }

  void compute(const HostLaunch& launch) const override {
    visit_widest_type(launch.input_layout(0).dtype, [&]<class T>(T /*type*/) {
      map_elements<T>(launch, [&](T number) { return launch.text->copy(print_number(number)); });
    });
  }
};

/// It may have spaces around it and a plus sign, and an integer a fraction, which is dropped.
template <class Number>
Number parse_number(std::string_view given) {
  constexpr std::string_view spaces = " \t\n\v\f\r";
  std::string_view text = given.substr(0, given.find_last_not_of(spaces) + 1);
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  if (text.starts_with('+') && !text.starts_with("+-")) {
    text.remove_prefix(1);
  }

  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view rest = text.substr(end - text.data());
  const bool is_fraction = std::integral<Number> && rest.starts_with('.') &&
                           rest.find_first_not_of("0123456789", 1) == std::string_view::npos;

  if (error != std::errc() || (!rest.empty() && !is_fraction)) {
    constexpr std::size_t most_shown = 40;
    fail<InputError>("'{}' cannot be read as {}", given.substr(0, most_shown),
                     data_type_of<Number>);
  }
  return number;
}

class ParseNumbers final : public ElementwiseOperation {
 public:
  static constexpr std::string_view type_name = "ParseNumbers";

  explicit ParseNumbers(DataType dtype) : dtype_(dtype) {}

  auto identity() const { return std::tie(dtype_); }

 private:
  DataType result_type(const Inference& /*rule*/) const override { return dtype_; }

  std::string_view kernel_name() const override { return "parse_numbers"; }

  void compute(const HostLaunch& launch) const override {
    visit_widest_type(dtype_, [&]<class T>(T /*type*/) {
      map_elements<std::string_view>(launch, &parse_number<T>);
    });
  }

  DataType dtype_;
};

}  // namespace

Value* equal_strings(Expansion& node, Value* left, Value* right) {
  return node.apply(EqualStrings(), {left, right});
}

Value* select_strings(Expansion& node, Value* condition, Value* if_true, Value* if_false) {
  return node.apply(SelectStrings(), {condition, if_true, if_false});
}

Value* print_numbers(Expansion& node, Value* numbers) {
  return node.apply(PrintNumbers(), {cast(node, numbers, widest_like(numbers->facts.dtype))});
}

Value* parse_numbers(Expansion& node, Value* strings, DataType dtype) {
  return cast(node, node.apply(ParseNumbers(widest_like(dtype)), {strings}), dtype);
}

}  // namespace headrace
