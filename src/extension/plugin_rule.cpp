#include "extension/plugin_rule.h"

#include <algorithm>

#include "base/data_types.h"
#include "base/errors.h"

namespace headrace {

/// Numbers the sizes that one application of a rule is given, so that an open one is known when it
/// comes back. A size has the same number at load and in every call.
class extension::SizeTable {
 public:
  Size to_size(const Dim& dim) {
    sizes_.push_back(dim);
    return dim.is_number() ? Size(dim.value()) : Size(0, sizes_.size());
  }

  Dims to_dims(const Sizes& shape) const {
    Dims dims;
    for (const Size size : shape) {
      dims.push_back(to_dim(size));
    }
    return dims;
  }

 private:
  Dim to_dim(Size size) const {
    if (size.is_known()) {
      return size.value();
    }
    return size.symbol_ <= sizes_.size() ? sizes_[size.symbol_ - 1] : Dim::unknown();
  }

  std::vector<Dim> sizes_;
};

namespace {

using extension::RuleInput;
using extension::Sizes;
using extension::SizeTable;

std::vector<DataType> find_types(const extension::Operator& definition,
                                 const extension::Node& node) {
  if (!definition.types) {
    const DataType first = node.input_types.empty() ? DataType::undefined : node.input_types[0];
    if (first == DataType::undefined && node.output_count > 0) {
      fail<ModelError>("it has no first input to take its outputs' type from");
    }
    require_computable(first);
    return {node.output_count, first};
  }

  std::vector<DataType> types = call_plugin([&] { return definition.types(node); });
  if (types.size() < node.output_count || std::ranges::contains(types, DataType::undefined)) {
    fail<ModelError>("it has {} outputs, but its type rule does not give a type for each",
                     node.output_count);
  }
  std::ranges::for_each(types, require_computable);
  return types;
}

/// Other nodes were rewritten on the strength of what the rule said at load.
void require_promised(const Dims& shape, const Dims& promised) {
  const auto may_agree = [](const Dim& left, const Dim& right) {
    return !surely_differ(left, right);
  };

  if (!std::ranges::equal(shape, promised, may_agree)) {
    fail<ModelError>("its shape rule gives {}, but what it gave at load implies {}",
                     to_string(shape), to_string(promised));
  }
}

class PluginRule {
 public:
  PluginRule(const extension::Operator& definition, SharedNode node,
             const std::vector<Value*>& inputs)
      : node_(std::move(node)),
        types_(find_types(definition, *node_)),
        shapes_(definition.shapes),
        shape_inputs_(definition.shape_inputs) {
    std::vector<const Facts*> facts;
    facts.reserve(inputs.size());
    for (const Value* input : inputs) {
      facts.push_back(input == nullptr ? nullptr : &input->facts);
    }

    SizeTable table;
    promised_ = ask(Inference(facts, {}), table);
  }

  void operator()(Inference& rule) const {
    SizeTable table;
    const std::vector<Sizes> shapes = ask(rule, table);

    for (std::size_t index = 0; index < rule.output_count(); ++index) {
      rule.set_type(types_[index], index);
      if (shapes.empty()) {
        continue;
      }

      rule.set_shape(table.to_dims(shapes[index]), index);
      if (!promised_.empty()) {
        require_promised(*rule.output(index).shape, table.to_dims(promised_[index]));
      }
    }
  }

 private:
  /// Nothing if not even the number of some input's sizes or elements is known.
  std::optional<std::vector<RuleInput>> gather_inputs(const Inference& rule,
                                                      SizeTable& table) const {
    if (!rule.has_ranks()) {
      return std::nullopt;
    }

    const auto to_size = [&](const Dim& dim) { return table.to_size(dim); };
    std::vector<RuleInput> inputs(rule.input_count());

    for (std::size_t index = 0; index < inputs.size(); ++index) {
      if (!rule.has_input(index)) {
        continue;
      }
      std::ranges::transform(rule.shape(index), std::back_inserter(inputs[index].shape), to_size);

      if (std::ranges::contains(shape_inputs_, index)) {
        const std::optional<Contents> elements = rule.contents(index);
        if (!elements) {
          return std::nullopt;
        }
        std::ranges::transform(*elements, std::back_inserter(inputs[index].elements), to_size);
      }
    }
    return inputs;
  }

  /// A shape for each output, or none if that cannot be told yet.
  std::vector<Sizes> ask(const Inference& rule, SizeTable& table) const {
    const std::optional<std::vector<RuleInput>> inputs = gather_inputs(rule, table);
    if (!inputs || node_->output_count == 0) {
      return {};
    }

    if (!shapes_) {
      if (!rule.has_input(0)) {
        fail<ModelError>("it has no first input to take its outputs' shape from");
      }
      return {node_->output_count, inputs->front().shape};
    }

    std::vector<Sizes> shapes = call_plugin([&] { return shapes_(*node_, *inputs); });
    if (!shapes.empty() && shapes.size() < node_->output_count) {
      fail<ModelError>("it has {} outputs, but its shape rule gives {}", node_->output_count,
                       shapes.size());
    }
    return shapes;
  }

  SharedNode node_;
  std::vector<DataType> types_;
  extension::ShapeRule shapes_;
  std::vector<std::size_t> shape_inputs_;

  /// What it gave at load.
  std::vector<Sizes> promised_;
};

}  // namespace

ExternalRule plugin_rule(const extension::Operator& definition, const SharedNode& node,
                         const std::vector<Value*>& inputs) {
  return {.infer = PluginRule(definition, node, inputs), .read_inputs = definition.shape_inputs};
}

}  // namespace headrace
