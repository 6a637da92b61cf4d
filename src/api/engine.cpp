#include "api/engine.h"

#include <utility>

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
  output.is_sequence = facts.is_sequence;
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

struct Compiled {
  std::unique_ptr<ExecutorPool> executors;
  std::vector<Facts> outputs;
  Summary summary;
};

/// The graph is gone when this returns, so the load stage can free each weight once it is packed.
Program lower_source(ModelSource source, const Target& target, bool optimizes, Compiled& compiled) {
  for (const NodeSource& node : source.graph.nodes) {
    ++compiled.summary.source_operators[qualified_type(node)];
  }

  const MakeRewriter optimizer = [&](Graph& graph) { return make_optimizer(graph, target); };
  const std::unique_ptr<Graph> graph = import_graph(std::move(source), target.registries.operators,
                                                    optimizes ? optimizer : MakeRewriter());

  for (const Node& node : graph->nodes()) {
    ++compiled.summary.rewritten_operators[node.op->type];
  }
  for (const NamedValue& output : graph->outputs()) {
    compiled.outputs.push_back(output.value->facts.detached());
  }

  KernelCounts counts;
  Target counting = target;
  counting.counts = &counts;

  Program program = lower(Region::whole(*graph), counting);
  compiled.summary.stages = name_stages(counts);
  return program;
}

Compiled compile(ModelSource source, int threads, bool optimizes) {
  const Target target{builtin_registries(), cpu::device(), threads};
  Compiled compiled;

  try {
    Program program = lower_source(std::move(source), target, optimizes, compiled);
    compiled.executors = std::make_unique<ExecutorPool>(std::move(program), target.device);
  } catch (const InputError& error) {
    // There are no inputs yet: what a rule or a kernel has refused is the model's own doing.
    throw ModelError(error.what());
  }

  compiled.summary.threads = threads;
  compiled.summary.constant_bytes = compiled.executors->loaded().frame().held_bytes();
  return compiled;
}

/// A tensor with a shape and no elements, which is all that planning reads of most inputs.
Tensor stand_in(const ValueInfo& input, const Shape& shape) {
  try {
    return Tensor::view(input.dtype, shape, nullptr);
  } catch (Error& error) {
    add_context(error, fmt::format("input '{}'", input.name));
    throw;
  }
}

}  // namespace

Engine::Engine(ModelSource source, const LoadOptions& options)
    : threads_(choose_threads(options.threads)),
      optimizes_(options.optimize),
      inputs_(source.graph.inputs),
      accepted_inputs_(inputs_),
      metadata_(source.metadata) {
  if (!options.outputs.empty()) {
    select_outputs(source.graph, options.outputs);
  }
  outputs_ = source.graph.outputs;

  if (!source.graph.defaults.empty()) {
    keep_for_overrides(source);
  }

  Compiled compiled = compile(std::move(source), threads_, optimizes_);
  executors_ = std::move(compiled.executors);
  summary_ = std::move(compiled.summary);
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    complete(outputs_[index], compiled.outputs[index]);
  }
}

Engine::~Engine() = default;

void Engine::keep_for_overrides(const ModelSource& source) {
  overrides_ = std::make_unique<Overrides>();
  overrides_->source = source;

  GraphSource& graph = overrides_->source.graph;
  std::map<std::string, Tensor> constants(graph.constants.begin(), graph.constants.end());

  for (const ValueInfo& input : std::exchange(graph.defaults, {})) {
    if (const auto constant = constants.extract(input.name)) {
      graph.inputs.push_back(input);
      overrides_->defaults.push_back(constant.mapped());
    }
  }

  graph.constants.assign(constants.begin(), constants.end());
  accepted_inputs_ = graph.inputs;
}

std::size_t Engine::input_index(std::string_view name) const {
  return index_by_name(accepted_inputs_, name, "input");
}

std::size_t Engine::output_index(std::string_view name) const {
  return index_by_name(outputs_, name, "output");
}

template <class Action>
auto Engine::with_executor(std::span<const Tensor> inputs, const Action& action) const {
  const std::span<const Tensor> overriding = inputs.subspan(inputs_.size());
  ExecutorPool* executors = executors_.get();
  std::vector<Tensor> completed;

  if (std::ranges::any_of(overriding, &Tensor::operator bool)) {
    std::call_once(overrides_->is_lowered, [&] {
      overrides_->executors = compile(overrides_->source, threads_, optimizes_).executors;
    });
    executors = overrides_->executors.get();

    completed.assign(inputs.begin(), inputs.end());
    for (std::size_t index = 0; index < overriding.size(); ++index) {
      if (!overriding[index]) {
        completed[inputs_.size() + index] = overrides_->defaults[index];
      }
    }
    inputs = completed;
  } else {
    inputs = inputs.first(inputs_.size());
  }
  check_inputs(accepted_inputs_, inputs);

  try {
    const ExecutorPool::Lease executor(*executors);
    return action(*executor, inputs);
  } catch (InputError& error) {
    if (!inputs.empty()) {
      reword(error, fmt::format("{}; {}", error.what(), describe_inputs(accepted_inputs_, inputs)));
    }
    throw;
  }
}

void Engine::run(std::span<const Tensor> inputs, std::span<CallOutput> outputs) const {
  check_output_buffers(outputs_, outputs, accepted_inputs_, inputs);
  with_executor(inputs, [&](Executor& executor, std::span<const Tensor> checked) {
    executor.run(checked, outputs);
  });
}

Plan Engine::plan(const std::map<std::string, PlanInput>& inputs) const {
  std::vector<Tensor> tensors(accepted_inputs_.size());
  for (const auto& [name, input] : inputs) {
    const std::size_t index = input_index(name);
    const auto* shape = std::get_if<Shape>(&input);
    tensors[index] =
        shape == nullptr ? std::get<Tensor>(input) : stand_in(accepted_inputs_[index], *shape);
  }

  return with_executor(tensors, [&](Executor& executor, std::span<const Tensor> checked) {
    const Program& program = executor.program();
    for (std::size_t index = 0; index < checked.size(); ++index) {
      if (program.inputs[index].is_key && checked[index].data() == nullptr) {
        fail<InputError>(
            "the values of input '{}' decide a shape, so a plan needs more than its shape",
            accepted_inputs_[index].name);
      }
    }

    const ShapePlan& shapes = executor.plan(checked, std::vector<CallOutput>(outputs_.size()));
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
