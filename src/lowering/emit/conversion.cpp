#include "lowering/emit/conversion.h"

#include "base/elements.h"
#include "runtime/program/lifetime.h"

namespace headrace {
namespace {

/// The first input of a kernel that applies a rule. Each of the node's inputs follows as nothing,
/// as its shape, or as its layout and buffer.
struct RuleSetup {
  enum class Given : char { nothing, shape, elements };

  std::shared_ptr<const Operation> operation;
  std::vector<Given> inputs;
  std::size_t output_count = 0;
};

void apply_rule(const KernelContext& context) {
  const ConcreteInference concrete(context);

  for (std::size_t index = 0; index < context.output_count; ++index) {
    const Facts& facts = concrete.rule().output(index);
    if (!facts.has_fixed_shape()) {
      fail<Error>("the operator's rule left the shape of output {} open", index);
    }
    context.output<Layout>(index) = Layout::dense(facts.dtype, to_shape(*facts.shape));
  }
}

/// Kernels are prepared for the shared shape, so a rule that broke its word must not get by.
void require_same_shape(const Layout& computed, const Layout& shared) {
  if (computed.shape != shared.shape) {
    fail<InputError>("its result has the shape {}, where the graph implies {}",
                     to_string(computed.shape), to_string(shared.shape));
  }
}

Layout extended(Layout input, const Layout& output) {
  input.shape = output.shape;
  return input;
}

/// Whether a plan can afford to hold such a tensor: it grows with one size at most, and slowly.
/// Positions and shape vectors pass, while masks and position embeddings do not.
bool is_small(const Dims& shape) {
  constexpr std::int64_t most_elements = 4096;
  constexpr std::int64_t most_elements_per_step = 8;

  Dims numbers;
  std::ranges::copy_if(shape, std::back_inserter(numbers), &Dim::is_number);

  const std::int64_t count = product(numbers).value();
  const std::size_t open_axes = shape.size() - numbers.size();
  return open_axes == 0 ? count <= most_elements
                        : open_axes == 1 && count <= most_elements_per_step;
}

}  // namespace

ConcreteInference::ConcreteInference(const KernelContext& context)
    : operation_(context.input<RuleSetup>(0).operation.get()), rule_({}, {}) {
  const auto& setup = context.input<RuleSetup>(0);
  facts_.resize(setup.inputs.size() + setup.output_count);
  inputs_.resize(setup.inputs.size());

  std::size_t next = 1;
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    if (setup.inputs[index] == RuleSetup::Given::nothing) {
      continue;
    }

    const auto& layout = context.input<Layout>(next++);
    Facts& facts = facts_[index];
    facts.dtype = layout.dtype;
    facts.shape.emplace(layout.shape.begin(), layout.shape.end());
    inputs_[index] = &facts;

    if (setup.inputs[index] == RuleSetup::Given::elements) {
      facts.elements = tensor_at(layout, context.input<Buffer>(next++).address);
    }
  }

  rule_ = Inference(inputs_, std::span(facts_).subspan(inputs_.size()));
  operation_->infer(rule_);
}

Handle<Layout> shared_shape(Emitter& emit, const Facts& facts, Handle<Layout> computed) {
  if (!facts.shape) {
    return computed;
  }

  std::string key = "shape " + bytes_of(facts.dtype);
  for (const Dim& size : *facts.shape) {
    key += bytes_of(size);
  }

  const Handle<Layout> shared = emit.graph().once<Layout>(key, [&] {
    return facts.has_fixed_shape() ? emit.dense_constant(facts.dtype, to_shape(*facts.shape))
                                   : computed;
  });

  if (is_small(*facts.shape)) {
    emit.mark_small(shared);
  }
  return shared;
}

Conversion::Conversion(const Node& node, std::vector<LoweredValue> inputs, Emitter& emit)
    : node_(node), emit_(emit), inputs_(std::move(inputs)), outputs_(node.outputs.size()) {
  if (node.op->operation->is_dynamic()) {
    return;
  }
  gather_rule_inputs();

  const KernelId rule = emit.graph().emit({
      .kernel = {"shape_rule", &apply_rule},
      .inputs = rule_inputs_,
      .results = std::vector(node.outputs.size(), Result::of<Layout>()),
      .is_check = !node.findings.is_proved,
      .may_have_twins = true,
  });

  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    const Handle<Layout> computed = emit.graph().result<Layout>(rule, index);
    output_shapes_.push_back(shared_shape(emit, node.outputs[index]->facts, computed));

    if (!node.findings.is_proved && output_shapes_.back() != computed) {
      emit.check<&require_same_shape>("same_shape", computed, output_shapes_.back());
    }
  }
}

Conversion::Conversion(const Node& node, std::vector<LoweredValue> inputs, Emitter& emit,
                       Repeat repeat)
    : node_(node),
      emit_(emit),
      inputs_(std::move(inputs)),
      output_shapes_(std::move(repeat.output_shapes)),
      outputs_(node.outputs.size()),
      halo_(repeat.halo),
      rows_(repeat.rows) {
  gather_rule_inputs();
}

void Conversion::convert(Place place) {
  const Target& target = emit_.target();
  emit_.set_placement(place, node_.stream % target.streams.value_or(max_lanes));

  const Operator& op = *node_.op;
  const auto device = target.registries.converters.find(emit_.device().name());
  const Converter* converter = device == target.registries.converters.end()
                                   ? nullptr
                                   : device->second.find(op.domain, op.type, op.opset);
  if (converter != nullptr) {
    (*converter)(*this, emit_);
  } else {
    op.operation->convert(*this, emit_);
  }
}

void Conversion::offer_extension(const Extension& extension) {
  extended_layouts_[extension.output] = emit_.apply<&extended>(
      "extend", input(extension.input).layout, output_shape(extension.output));
}

void Conversion::gather_rule_inputs() {
  RuleSetup setup{.operation = node_.op->operation, .output_count = node_.outputs.size()};
  std::vector<ValueId> arguments;

  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    if (!has_input(index)) {
      setup.inputs.push_back(RuleSetup::Given::nothing);
    } else if (setup.operation->reads_elements(index)) {
      setup.inputs.push_back(RuleSetup::Given::elements);
      const TensorHandle elements = emit_.bring_to(Place::host, input(index));
      arguments.insert(arguments.end(), {elements.layout.id, elements.data.id});
    } else {
      setup.inputs.push_back(RuleSetup::Given::shape);
      arguments.push_back(input(index).shape.id);
    }
  }

  std::string key = bytes_of(node_.op) + bytes_of(setup.output_count);
  for (const RuleSetup::Given given : setup.inputs) {
    key += bytes_of(given);
  }

  rule_inputs_ = {emit_.graph().once<RuleSetup>(key, [&] { return emit_.constant(setup); }).id};
  rule_inputs_.append_range(arguments);
}

const TensorHandle& Conversion::input(std::size_t index) const {
  // A rule that stopped at an unknown rank has not asked for all of its inputs.
  if (!has_input(index)) {
    fail<ModelError>("input {} is required", index);
  }
  return std::get<TensorHandle>(inputs_[index]);
}

std::vector<TensorHandle> Conversion::inputs(std::size_t first) const {
  std::vector<TensorHandle> tensors;
  for (std::size_t index = first; index < inputs_.size(); ++index) {
    tensors.push_back(optional_input(index));
  }
  return tensors;
}

std::vector<TensorHandle> Conversion::dense_inputs(std::size_t first) const {
  std::vector<TensorHandle> tensors = inputs(first);
  for (TensorHandle& tensor : tensors) {
    tensor = emit_.dense(tensor);
  }
  return tensors;
}

void Conversion::launch(const TensorKernel& kernel, ValueId parameters,
                        const std::vector<TensorHandle>& operands) {
  set_outputs(emit_.launch(kernel, parameters, operands, dense_tensors(output_shapes_)));
}

void Conversion::set_output(const TensorHandle& tensor, std::size_t index) {
  const bool is_dense = tensor.layout == tensor.shape;
  outputs_[index] = TensorHandle{output_shape(index),
                                 is_dense ? output_shape(index) : tensor.layout, tensor.data};
}

void Conversion::set_outputs(const std::vector<TensorHandle>& tensors) {
  if (outputs_.size() > tensors.size()) {
    fail<ModelError>("it has {} outputs, but the operator gives {}", outputs_.size(),
                     tensors.size());
  }

  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    set_output(tensors[index], index);
  }
}

}  // namespace headrace
