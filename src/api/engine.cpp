#include "api/engine.h"

#include "api/arguments.h"
#include "api/builtins.h"
#include "base/errors.h"
#include "cpu/device.h"
#include "cpu/thread_pool.h"
#include "graph/import.h"
#include "graph/source_order.h"
#include "lowering/lower.h"
#include "rewrite/optimize.h"
#include "runtime/executor_pool.h"

namespace headrace {
namespace {

int choose_threads(std::optional<int> requested) {
  if (requested && *requested < 1) {
    fail<InputError>("threads must be at least 1, but is {}", *requested);
  }
  return std::min(requested.value_or(cpu::available_threads()), cpu::available_threads());
}

/// An output is described as the file declares it, and where the file is silent, as it is inferred.
void complete(ValueInfo& output, const Facts& facts) {
  output.dtype = facts.dtype;
  if (output.shape || !facts.shape) {
    return;
  }

  output.shape.emplace(facts.shape->size());
  for (std::size_t axis = 0; axis < facts.shape->size(); ++axis) {
    if (const Dim& size = (*facts.shape)[axis]; size.is_number()) {
      (*output.shape)[axis] = size.value();
    }
  }
}

std::vector<Summary::Stage> name_stages(const KernelCounts& counts) {
  return {{"load", counts[index_of(Stage::load)]},
          {"shape", counts[index_of(Stage::shape)]},
          {"run", counts[index_of(Stage::run)]}};
}

/// A tensor with a shape and no elements, which is all that planning reads of most inputs.
Tensor stand_in(const ValueInfo& input, const ProgramInput& use, const Shape& shape) {
  if (use.is_key) {
    fail<InputError>("the values of input '{}' decide a shape, so a plan needs more than its shape",
                     input.name);
  }

  try {
    return Tensor::view(input.dtype, shape, nullptr);
  } catch (Error& error) {
    add_context(error, fmt::format("input '{}'", input.name));
    throw;
  }
}

}  // namespace

Engine::Engine(ModelSource source, const LoadOptions& options)
    : inputs_(source.graph.inputs), metadata_(source.metadata) {
  const Target target{builtin_registries(), cpu::device(), choose_threads(options.threads)};
  summary_.threads = target.threads;

  if (!options.outputs.empty()) {
    select_outputs(source.graph, options.outputs);
  }
  outputs_ = source.graph.outputs;

  try {
    // The graph is gone before the load stage runs, so each weight is freed as soon as it is
    // packed.
    Program program = compile(std::move(source), target, options.optimize);
    executors_ = std::make_unique<ExecutorPool>(std::move(program), target.device);
  } catch (const InputError& error) {
    // There are no inputs yet: what a rule or a kernel has refused is the model's own doing.
    throw ModelError(error.what());
  }
  summary_.constant_bytes = executors_->loaded().frame().held_bytes();
}

Engine::~Engine() = default;

Program Engine::compile(ModelSource source, const Target& target, bool optimizes) {
  for (const NodeSource& node : source.graph.nodes) {
    ++summary_.source_operators[qualified_type(node)];
  }

  const std::unique_ptr<Graph> graph = import_graph(std::move(source), target.registries.operators);
  if (optimizes) {
    optimize(*graph, target);
  }

  for (const Node& node : graph->nodes()) {
    ++summary_.rewritten_operators[node.op->type];
  }
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    complete(outputs_[index], graph->outputs()[index].value->facts);
  }

  KernelCounts counts;
  Program program = lower(Region::whole(*graph), target, &counts);
  summary_.stages = name_stages(counts);
  return program;
}

std::size_t Engine::input_index(std::string_view name) const {
  return index_by_name(inputs_, name, "input");
}

std::size_t Engine::output_index(std::string_view name) const {
  return index_by_name(outputs_, name, "output");
}

template <class Action>
auto Engine::with_executor(std::span<const Tensor> inputs, const Action& action) const {
  try {
    const ExecutorPool::Lease executor(*executors_);
    return action(*executor);
  } catch (InputError& error) {
    if (!inputs.empty()) {
      reword(error, fmt::format("{}; {}", error.what(), describe_inputs(inputs_, inputs)));
    }
    throw;
  }
}

void Engine::run(std::span<const Tensor> inputs, std::span<CallOutput> outputs) const {
  check_inputs(inputs_, inputs);
  check_output_buffers(outputs_, outputs, inputs_, inputs);
  with_executor(inputs, [&](Executor& executor) { executor.run(inputs, outputs); });
}

Plan Engine::plan(const std::map<std::string, PlanInput>& inputs) const {
  const Program& program = executors_->loaded().program();

  std::vector<Tensor> tensors(inputs_.size());
  for (const auto& [name, input] : inputs) {
    const std::size_t index = input_index(name);
    const auto* shape = std::get_if<Shape>(&input);
    tensors[index] = shape == nullptr ? std::get<Tensor>(input)
                                      : stand_in(inputs_[index], program.inputs[index], *shape);
  }
  check_inputs(inputs_, tensors);

  return with_executor(tensors, [&](Executor& executor) {
    const ShapePlan& shapes = executor.plan(tensors, std::vector<CallOutput>(outputs_.size()));

    Plan plan{.arena_bytes = shapes.memory().arena_bytes};
    for (const ProgramOutput& output : program.outputs) {
      plan.outputs.push_back({.name = output.name});
      if (!output.is_dynamic) {
        plan.outputs.back().shape = shapes.frame().frames().at<Layout>(output.slot).shape;
      }
    }
    return plan;
  });
}

}  // namespace headrace
