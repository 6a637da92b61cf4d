#include "base/strings.h"
#include "ops/pointwise/elementwise.h"
#include "ops/registrar.h"
#include "ops/text/pattern.h"

namespace headrace {
namespace {

class StringConcat final : public ElementwiseOperation {
 public:
  bool has_effect() const override { return true; }

 private:
  std::size_t arity() const override { return 2; }

  DataType result_type(const Inference& rule) const override {
    rule.require_type(0, {DataType::string});
    rule.require_type(1, {DataType::string});
    return DataType::string;
  }

  std::string_view kernel_name() const override { return "concatenate_strings"; }

  void compute(const HostLaunch& launch) const override {
    map_elements<std::string_view, std::string_view>(
        launch, [&](std::string_view left, std::string_view right) {
          char* start = launch.text->allocate(left.size() + right.size());
          std::ranges::copy(right, std::ranges::copy(left, start).out);
          return std::string_view(start, left.size() + right.size());
        });
  }
};

class RegexFullMatch final : public ElementwiseOperation {
 public:
  explicit RegexFullMatch(const Definition& definition)
      : pattern_(definition.required<std::string>("pattern")) {}

 private:
  DataType result_type(const Inference& rule) const override {
    rule.require_type(0, {DataType::string});
    return DataType::boolean;
  }

  std::string_view kernel_name() const override { return "match_pattern"; }

  void compute(const HostLaunch& launch) const override {
    map_elements<std::string_view>(
        launch, [&](std::string_view text) { return pattern_.matches_all_of(text); });
  }

  Pattern pattern_;
};

}  // namespace

void register_string_functions(Registrar& registrar) {
  registrar.with_strings().add<StringConcat>("StringConcat", 20);
  registrar.with_strings().add<RegexFullMatch>("RegexFullMatch", 20);
}

}  // namespace headrace
