#include "headrace/graph_builder.h"

#include "base/data_types.h"
#include "base/errors.h"
#include "graph/source.h"
#include "headrace/elements.h"

namespace headrace {

GraphBuilder::GraphBuilder(int opset) : source_(std::make_unique<ModelSource>()) {
  source_->opsets[""] = opset;
}

GraphBuilder::GraphBuilder(GraphBuilder&& other) noexcept = default;
GraphBuilder& GraphBuilder::operator=(GraphBuilder&& other) noexcept = default;
GraphBuilder::~GraphBuilder() = default;

GraphBuilder::Value GraphBuilder::new_value() {
  Value value;
  value.name_ = fmt::format("%{}", value_count_++);
  return value;
}

GraphBuilder::Value GraphBuilder::input(std::string name, DataType dtype,
                                        std::vector<Dimension> shape) {
  refuse_complex(dtype);

  Value value;
  value.name_ = name;
  source_->graph.inputs.push_back({std::move(name), dtype, std::move(shape)});
  return value;
}

GraphBuilder::Value GraphBuilder::constant(const Tensor& tensor) {
  refuse_complex(tensor.dtype());

  Value value = new_value();
  source_->graph.constants.emplace_back(value.name_, clone(tensor));
  return value;
}

GraphBuilder::Value GraphBuilder::variable(std::string name, DataType dtype,
                                           const std::vector<Dimension>& shape) {
  std::vector<std::int64_t> sizes;
  for (const Dimension& dimension : shape) {
    const auto* size = std::get_if<std::int64_t>(&dimension);
    sizes.push_back(size == nullptr ? -1 : *size);
  }

  return apply("headrace.Variable", {},
               {{"name", std::move(name)},
                {"dtype", static_cast<std::int64_t>(dtype)},
                {"shape", std::move(sizes)}});
}

void GraphBuilder::assign(std::string name, const Value& value) {
  add_node("headrace.Assign", {value}, {{"name", std::move(name)}}, {.output_count = 0});
}

GraphBuilder::Value GraphBuilder::apply(std::string type, const std::vector<Value>& inputs,
                                        Attributes attributes) {
  return add_node(std::move(type), inputs, std::move(attributes), {}).front();
}

std::vector<GraphBuilder::Value> GraphBuilder::add_node(std::string type,
                                                        const std::vector<Value>& inputs,
                                                        Attributes attributes,
                                                        const NodeOptions& options) {
  NodeSource node{.name = options.name, .type = std::move(type), .stream = options.stream};
  if (const std::size_t dot = node.type.rfind('.'); dot != std::string::npos) {
    node.domain = node.type.substr(0, dot);
    node.type.erase(0, dot + 1);
  }

  for (const Value& input : inputs) {
    node.inputs.push_back(input.name_);
  }

  node.attributes = std::move(attributes);
  for (auto& entry : node.attributes) {
    if (auto* tensor = std::get_if<Tensor>(&entry.second)) {
      refuse_complex(tensor->dtype());
      *tensor = clone(*tensor);
    }
  }

  std::vector<Value> outputs;
  for (std::size_t index = 0; index < options.output_count; ++index) {
    outputs.push_back(new_value());
    node.outputs.push_back(outputs.back().name_);
  }

  source_->graph.nodes.push_back(std::move(node));
  return outputs;
}

void GraphBuilder::output(std::string name, const Value& value) {
  if (name != value.name_) {
    source_->graph.nodes.push_back(
        {.type = "Identity", .inputs = {value.name_}, .outputs = {name}});
  }
  source_->graph.outputs.push_back({.name = std::move(name)});
}

}  // namespace headrace
