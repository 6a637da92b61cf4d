#include "base/elements.h"
#include "graph/source.h"
#include "lowering/emit/nested_call.h"
#include "lowering/lower.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

constexpr std::array<std::string_view, 2> branch_names = {"then_branch", "else_branch"};

struct Branch {
  /// Null if the shapes known at load do not fit the branch, which is no fault unless it is taken.
  std::shared_ptr<Graph> graph;
  std::string fault;

  /// Where its captured values begin among the node's inputs.
  std::size_t first_input = 0;
};

/// The branch that a call takes.
struct Choice {
  std::size_t branch = 0;
  std::size_t first_input = 0;
};

struct Route {
  std::string fault;
  std::size_t first_input = 0;
};

Choice choose(const Integers& condition, const std::array<Route, 2>& routes) {
  if (condition.size() != 1) {
    fail<InputError>("the condition must have one element, but has {}", condition.size());
  }

  const std::size_t branch = condition.front() != 0 ? 0 : 1;
  if (!routes[branch].fault.empty()) {
    throw InputError(routes[branch].fault);
  }
  return {branch, routes[branch].first_input};
}

Tensor stand_in(const Layout& layout) {
  return {layout.dtype, layout.shape, layout.strides, nullptr};
}

// The three kernels' first inputs are the two programs and the choice.
constexpr std::size_t choice_input = 2;

/// Further inputs: a `Tensor` for each input of the node. Outputs: the `NestedPlan`, then the
/// results' layouts.
void plan_branch(const KernelContext& context) {
  const auto& choice = context.input<Choice>(choice_input);
  const LoadedProgram& loaded = *context.input<NestedProgram>(choice.branch).loaded;
  const Program& program = loaded.program();

  auto& [inputs, outputs, plan] = context.output<NestedPlan>(0);
  for (std::size_t index = 0; index < program.inputs.size(); ++index) {
    inputs.push_back(context.input<Tensor>(choice_input + 1 + choice.first_input + index));
  }

  outputs.resize(program.outputs.size());
  PlanKey key;
  write_plan_key(program, inputs, outputs, key);
  plan = loaded.plan(key, inputs, outputs);

  for (std::size_t index = 0; index < outputs.size(); ++index) {
    context.output<Layout>(1 + index) =
        plan->frame().frames().at<Layout>(program.outputs[index].slot);
  }
}

Caller& caller_with_inputs(const KernelContext& context, std::size_t first_tensor) {
  const auto& choice = context.input<Choice>(choice_input);
  auto& caller = context.output<Caller>(choice.branch);

  for (std::size_t index = 0; index < caller.inputs().size(); ++index) {
    caller.inputs()[index] = context.input<Tensor>(first_tensor + choice.first_input + index);
  }
  return caller;
}

/// Further inputs: the `NestedPlan`, the results' layouts, then the tensors. Outputs: two callers,
/// then the buffers.
std::pair<Caller*, const ShapePlan*> enter_planned_branch(const KernelContext& context) {
  const std::size_t count = context.output_count - 2;
  Caller& caller = caller_with_inputs(context, choice_input + 2 + count);

  for (std::size_t index = 0; index < count; ++index) {
    caller.outputs()[index].tensor = tensor_at(context.input<Layout>(choice_input + 2 + index),
                                               context.output<Buffer>(2 + index).address);
  }
  return {&caller, context.input<NestedPlan>(choice_input + 1).plan.get()};
}

void leave_planned_branch(Caller& /*caller*/, const KernelContext& /*context*/) {}

std::pair<Caller*, const ShapePlan*> enter_dynamic_branch(const KernelContext& context) {
  return {&caller_with_inputs(context, choice_input + 1), nullptr};
}

void leave_dynamic_branch(Caller& caller, const KernelContext& context) {
  for (std::size_t index = 0; index < caller.outputs().size(); ++index) {
    context.output<Tensor>(2 + index) = caller.take_output(index);
  }
}

/// What holds whichever branch gave the value.
Facts either(const Facts& left, const Facts& right) {
  if (!left.has_type_of(right)) {
    fail<ModelError>("its branches give different types, {} and {}", left.dtype, right.dtype);
  }

  Facts facts = left;
  facts.is_optional = left.is_optional || right.is_optional;
  if (!left.shape || !right.shape || left.shape->size() != right.shape->size()) {
    facts.shape.reset();
    return facts;
  }

  for (std::size_t axis = 0; axis < left.shape->size(); ++axis) {
    if ((*left.shape)[axis] != (*right.shape)[axis]) {
      (*facts.shape)[axis] = Dim::unknown();
    }
  }
  return facts;
}

/// Inputs: the condition, then what each branch captures. The condition decides shapes, so the
/// branch is chosen in the shape stage, and if it has no dynamic output, is planned there too.
class If final : public Operation {
 public:
  explicit If(std::array<Branch, 2> branches) : branches_(std::move(branches)) {
    for (const Branch& branch : branches_) {
      if (branch.graph != nullptr) {
        const std::vector<bool> keys = GraphPart::whole(*branch.graph).find_key_inputs();
        is_key_.append_range(keys);
        has_effect_ = has_effect_ || branch.graph->has_effect();
      }
    }
  }

  bool is_dynamic() const override { return true; }

  bool has_effect() const override { return has_effect_; }

  bool reads_elements(std::size_t input) const override { return is_key_[input]; }

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::boolean});

    for (std::size_t index = 0; index < rule.output_count(); ++index) {
      std::optional<Facts> facts;
      for (const Branch& branch : branches_) {
        if (branch.graph != nullptr) {
          const Facts given = branch.graph->outputs()[index].value->facts.detached();
          facts = facts ? either(*facts, given) : given;
        }
      }
      rule.set_facts(facts.value(), index);
    }
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const std::vector<LoweredValue>& inputs = node.lowered_inputs();
    bool is_planned = std::ranges::all_of(inputs, [](const LoweredValue& input) {
      return std::holds_alternative<TensorHandle>(input);
    });

    KernelCall call{.kernel = {"if", nullptr, &create_callers<2>, nullptr, has_effect_},
                    .results = {Result::of<Caller>(), Result::of<Caller>()}};
    run_by_halves<&enter_dynamic_branch, &leave_dynamic_branch>(call.kernel);
    std::array<Route, 2> routes;

    Target target = emit.target();
    target.passes_values_on =
        target.passes_values_on && std::ranges::any_of(node.node().outputs, &Value::is_output);

    for (std::size_t index = 0; index < 2; ++index) {
      const Branch& branch = branches_[index];
      Program program = branch.graph ? lower(GraphPart::whole(*branch.graph), target) : Program();
      is_planned = is_planned && std::ranges::none_of(program.outputs, &ProgramOutput::is_dynamic);

      call.inputs.push_back(emit_load(emit, std::move(program)).id);
      routes[index] = {branch.fault, branch.first_input};
    }
    call.inputs.push_back(
        emit.apply<&choose>("choose_branch", emit.integers(node.input(0)), emit.constant(routes))
            .id);

    node.set_lowered_outputs(
        is_planned ? emit_planned(node, emit, std::move(call))
                   : emit_dynamic(emit, std::move(call), inputs, node.output_count()));
  }

 private:
  std::vector<LoweredValue> emit_planned(Conversion& node, Emitter& emit, KernelCall call) const {
    KernelCall plan{.kernel = {"plan_branch", &plan_branch},
                    .inputs = call.inputs,
                    .results = {Result::of<NestedPlan>()},
                    .is_check = true};
    plan.results.resize(1 + node.output_count(), Result::of<Layout>());
    for (std::size_t index = 0; index < node.input_count(); ++index) {
      const TensorHandle input = emit.bring_to(Place::host, node.input(index));
      plan.inputs.push_back(is_key_[index] ? emit_box(emit, input).id
                                           : emit.apply<&stand_in>("stand_in", input.layout).id);
    }
    const KernelId planned = emit.graph().emit(std::move(plan));
    call.inputs.push_back(emit.graph().result<NestedPlan>(planned).id);

    std::vector<Handle<Layout>> shapes;
    for (const Value* output : node.node().outputs) {
      const Handle<Layout> computed = emit.graph().result<Layout>(planned, 1 + shapes.size());
      shapes.push_back(shared_shape(emit, output->facts, computed));
      call.inputs.push_back(shapes.back().id);
      call.results.push_back(Result::buffer(shapes.back()));
    }

    run_by_halves<&enter_planned_branch, &leave_planned_branch>(call.kernel);
    const KernelId kernel = emit_with_boxes(emit, std::move(call), node.lowered_inputs());

    std::vector<LoweredValue> outputs;
    for (const Handle<Layout> shape : shapes) {
      const Handle<Buffer> data = emit.graph().result<Buffer>(kernel, 2 + outputs.size());
      outputs.emplace_back(TensorHandle{shape, shape, data});
    }
    return outputs;
  }

  std::array<Branch, 2> branches_;
  std::vector<bool> is_key_ = {true};
  bool has_effect_ = false;
};

void expand_if(Expansion& node) {
  const auto source = [&](std::size_t branch) -> const GraphSource& {
    return node.definition().subgraph(branch_names[branch]);
  };

  const std::size_t output_count = source(0).outputs.size();
  if (source(1).outputs.size() != output_count) {
    fail<ModelError>("its branches have {} and {} outputs", output_count, source(1).outputs.size());
  }

  Value* condition = node.exact_input(0);
  if (condition->is_constant()) {
    const Choice choice = choose(read_integers(condition->facts.elements), {});
    node.set_outputs(node.scope().file().inline_subgraph(source(choice.branch), {}));
    return;
  }

  std::array<Branch, 2> branches;
  std::vector<Value*> inputs = {condition};

  for (std::size_t index = 0; index < 2; ++index) {
    try {
      Subgraph subgraph = node.scope().file().build_subgraph(source(index), {});
      branches[index] = {.graph = std::move(subgraph.graph), .first_input = inputs.size()};
      inputs.append_range(subgraph.captured);
    } catch (const InputError& error) {
      if (index == 1 && branches[0].graph == nullptr) {
        throw;
      }
      branches[index].fault = error.what();
    }
  }

  node.set_outputs(
      node.add_unique(std::make_shared<If>(std::move(branches)), std::move(inputs), output_count));
}

}  // namespace

void register_if(Registrar& registrar) {
  registrar.add_expansion("If", 1, &expand_if);
}

}  // namespace headrace
