#include "extension/external.h"

#include <algorithm>
#include "base/data_types.h"
#include "base/errors.h"

namespace headrace {
namespace {

class External final : public Operation {
 public:
  External(ExternalRule rule, Converter converter, bool has_effect)
      : infer_(std::move(rule.infer)),
        read_inputs_(std::move(rule.read_inputs)),
        converter_(std::move(converter)),
        has_effect_(has_effect) {}

  void infer(Inference& rule) const override { infer_(rule); }

  bool reads_elements(std::size_t input) const override {
    return std::ranges::contains(read_inputs_, input);
  }

  bool has_effect() const override { return has_effect_; }

  void convert(Conversion& node, Emitter& emit) const override { converter_(node, emit); }

 private:
  std::function<void(Inference&)> infer_;
  std::vector<std::size_t> read_inputs_;
  Converter converter_;
  bool has_effect_;
};

}  // namespace

SharedNode describe_node(const ImportedNode& node, const std::vector<Value*>& inputs) {
  extension::Node result{.name = node.origin.name,
                         .domain = node.source.domain,
                         .type = node.source.type,
                         .opset = node.definition.opset,
                         .attributes = node.source.attributes,
                         .output_count = node.definition.output_count};

  // These speak to Headrace, and a Python function would have to have parameters for them.
  std::erase_if(result.attributes,
                [](const auto& attribute) { return attribute.first.starts_with("headrace."); });

  for (const Value* input : inputs) {
    result.input_types.push_back(input == nullptr ? DataType::undefined : input->facts.dtype);
  }
  return std::make_shared<const extension::Node>(std::move(result));
}

ExternalRule copied_rule(std::size_t input_count, std::vector<Value*> values) {
  const auto infer = [input_count](Inference& rule) {
    for (std::size_t index = 0; index < rule.output_count(); ++index) {
      const Facts& source = rule.input(input_count + index);
      rule.set_facts({.dtype = source.dtype, .shape = source.shape}, index);
    }
    rule.prove();
  };
  return {infer, std::move(values)};
}

std::vector<Value*> add_external_node(Scope& scope, const Origin& origin, std::string_view type,
                                      std::size_t output_count, std::vector<Value*> inputs,
                                      ExternalRule rule, Converter converter, bool has_effect) {
  inputs.append_range(rule.shape_sources);
  const auto operation =
      std::make_shared<const External>(std::move(rule), std::move(converter), has_effect);

  // In the internal domain, no rewrite takes it for the built-in operator of that name.
  const Operator* op =
      scope.graph().add_operator({std::string(internal_domain), std::string(type), 1, operation});
  return scope.add_node(op, std::move(inputs), &origin, output_count);
}

void require_computable(DataType dtype) {
  refuse_complex(dtype);
  if (dtype == DataType::string) {
    fail<UnsupportedError>("a plugin's operator cannot give strings");
  }
}

}  // namespace headrace
