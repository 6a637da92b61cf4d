#include "extension/stand_in.h"

#include <algorithm>

#include "extension/plugin_converter.h"
#include "graph/source_order.h"
#include "lowering/emit/conversion.h"

namespace headrace {
namespace {

class ZerosKernel {
 public:
  ZerosKernel(const NoParameters& /*parameters*/, const Operands& operands) {
    std::ranges::transform(operands.outputs, std::back_inserter(byte_counts_), &Layout::byte_count);
  }

  void launch(const Launch& launch) const {
    for (std::size_t index = 0; index < byte_counts_.size(); ++index) {
      std::fill_n(launch.output(index), byte_counts_[index], std::byte());
    }
  }

 private:
  std::vector<std::size_t> byte_counts_;
};

Cost cost_of_writing(const Operands& operands) {
  return cost_of_pass({.outputs = operands.outputs});
}

/// The kernel takes the inputs that it never reads, so that it is scheduled, and their memory is
/// planned, as for the real one.
Converter zeros_converter(std::size_t input_count) {
  return [input_count](Conversion& node, Emitter& emit) {
    std::vector<TensorHandle> inputs = node.inputs();
    inputs.resize(input_count);

    TensorKernel kernel = make_tensor_kernel<ZerosKernel, NoParameters>(stand_in_kernel);
    kernel.launch.has_effect = true;
    kernel.cost = &cost_of_writing;
    node.launch(kernel, emit.constant(NoParameters()).id, inputs);
  };
}

Value* apply(Scope& scope, const Origin& origin, std::string_view type, Value* input) {
  const Attributes none;
  const Definition definition{.type = type, .opset = newest_opset, .attributes = none};
  return Expansion::expand(scope, definition, {input}, &origin).front();
}

}  // namespace

std::vector<Value*> gather_dependencies(Scope& scope, const ImportedNode& node) {
  std::vector<Value*> values = node.inputs;
  for (const std::string_view name : names_read_by(node.source)) {
    if (Value* value = scope.file().find(name); !std::ranges::contains(values, value)) {
      values.push_back(value);
    }
  }

  for (Value*& value : values) {
    if (value != nullptr && !value->facts.is_array()) {
      value = apply(scope, node.origin,
                    value->facts.is_optional ? "OptionalHasElement" : "SequenceLength", value);
    }
  }
  return values;
}

std::vector<Value*> add_stand_in(Scope& scope, const Origin& origin, const SharedNode& node,
                                 std::vector<Value*> inputs, ExternalRule rule, const Mock& mock) {
  Converter converter =
      mock.kernel
          ? plugin_converter(extension::one_kernel({std::string(stand_in_kernel), mock.kernel}),
                             node, /*has_effect=*/true)
          : zeros_converter(inputs.size());

  return add_external_node(scope, origin, stand_in_kernel, node->output_count, std::move(inputs),
                           std::move(rule), std::move(converter), /*has_effect=*/true);
}

std::vector<Value*> wrap_as_annotated(Scope& scope, const ImportedNode& node,
                                      std::vector<Value*> outputs) {
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const ValueInfo annotation = scope.file().find_annotation(node.source.outputs[index]);
    if (annotation.is_sequence) {
      outputs[index] = apply(scope, node.origin, "SequenceConstruct", outputs[index]);
    }
    if (annotation.is_optional) {
      outputs[index] = apply(scope, node.origin, "Optional", outputs[index]);
    }
  }
  return outputs;
}

}  // namespace headrace
