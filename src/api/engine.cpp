#include "api/engine.h"

#include <utility>

#include "api/arguments.h"
#include "api/builtins.h"
#include "api/task_queue.h"
#include "base/errors.h"
#include "cpu/thread_pool.h"
#include "graph/import.h"
#include "graph/source_order.h"
#include "lowering/lower.h"
#include "rewrite/optimize.h"
#include "runtime/executor_pool.h"

namespace headrace {
namespace {

void require_positive(std::optional<int> count, std::string_view name) {
  if (count && *count < 1) {
    fail<InputError>("{} must be at least 1, but is {}", name, *count);
  }
}

LoadOptions checked(LoadOptions options) {
  require_positive(options.threads, "threads");
  require_positive(options.streams, "streams");

  const int available = cpu::available_threads();
  options.threads = std::min(options.threads.value_or(available), available);
  return options;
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

/// The graph is gone when this returns, so the load stage can free each weight once it is packed.
Program lower_source(ModelSource source, const Target& target, bool optimizes, Summary& summary,
                     std::vector<Facts>& outputs) {
  for (const NodeSource& node : source.graph.nodes) {
    ++summary.source_operators[qualified_type(node)];
  }

  const MakeRewriter optimizer = [&](Graph& graph) { return make_optimizer(graph, target); };
  const std::unique_ptr<Graph> graph = import_graph(std::move(source), target.registries.operators,
                                                    optimizes ? optimizer : MakeRewriter());

  for (const Node& node : graph->nodes()) {
    ++summary.rewritten_operators[node.op->type];
  }
  for (const NamedValue& output : graph->outputs()) {
    outputs.push_back(output.value->facts.detached());
  }

  KernelCounts counts;
  Target counting = target;
  counting.counts = &counts;

  Program program = lower(Region::whole(*graph), counting);
  summary.stages = name_stages(counts);
  summary.streams = program.stream_count;
  return program;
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

struct Engine::Compiled {
  std::unique_ptr<ExecutorPool> executors;
  std::vector<Facts> outputs;
  Summary summary;
};

Engine::Compiled Engine::compile(ModelSource source) const {
  const Target target{registries_, device_, *options_.threads, options_.streams};
  Compiled compiled;

  try {
    Program program = lower_source(std::move(source), target, options_.optimize, compiled.summary,
                                   compiled.outputs);
    compiled.executors = std::make_unique<ExecutorPool>(std::move(program), device_);
  } catch (const InputError& error) {
    // There are no inputs yet: what a rule or a kernel has refused is the model's own doing.
    throw ModelError(error.what());
  }

  compiled.summary.threads = target.threads;
  compiled.summary.constant_bytes = compiled.executors->loaded().frame().held_bytes();
  return compiled;
}

Engine::Engine(ModelSource source, const LoadOptions& options)
    : Engine(std::move(source), options, builtin_registries(), find_device(options.device)) {}

Engine::Engine(ModelSource source, const LoadOptions& options, const Registries& registries,
               const Device& device)
    : registries_(registries),
      device_(device),
      options_(checked(options)),
      inputs_(source.graph.inputs),
      accepted_inputs_(inputs_),
      metadata_(source.metadata),
      own_queue_(std::make_shared<TaskQueue>()) {
  if (!options.outputs.empty()) {
    select_outputs(source.graph, options.outputs);
  }
  outputs_ = source.graph.outputs;

  if (!source.graph.defaults.empty()) {
    keep_for_overrides(source);
  }

  Compiled compiled = compile(std::move(source));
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
    std::call_once(overrides_->is_lowered,
                   [&] { overrides_->executors = compile(overrides_->source).executors; });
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

void Engine::run(std::span<const Tensor> inputs, std::span<CallOutput> outputs,
                 const Call& call) const {
  check_output_buffers(outputs_, outputs, accepted_inputs_, inputs);
  with_executor(inputs, [&](Executor& executor, std::span<const Tensor> checked) {
    executor.run(checked, outputs, call);
  });
}

std::shared_ptr<Task> Engine::submit(std::vector<Tensor> inputs, std::vector<CallOutput> outputs,
                                     Deadline deadline,
                                     std::span<const std::shared_ptr<TaskQueue>> queues) const {
  TaskQueue& first = queues.empty() ? *own_queue_ : *queues.front();
  const auto further = queues.subspan(std::min<std::size_t>(1, queues.size()));

  // The call issues its work only when it runs, and by then the further queues may hold later
  // work. So it takes its place in them now, and each place is a physical stream to it.
  DeviceStreams streams;
  if (!further.empty()) {
    streams = device_.make_streams(queues.size(), *options_.threads);
    for (std::size_t index = 1; index < queues.size(); ++index) {
      streams[index]->wait(queues[index]->record()->event());
    }
  }

  auto body = [engine = shared_from_this(), streams = std::move(streams)](
                  std::span<const Tensor> given, std::span<CallOutput> wanted,
                  Interruption& interruption) {
    engine->run(given, wanted, {.interruption = &interruption, .streams = streams});
  };
  auto task =
      std::make_shared<Task>(std::move(body), std::move(inputs), std::move(outputs), deadline);
  first.push(task);

  if (!further.empty()) {
    const std::shared_ptr<Marker> end = first.record();
    for (const std::shared_ptr<TaskQueue>& queue : further) {
      queue->wait(end);
    }
  }
  return task;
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
    Plan plan{.arena_bytes = shapes.memory().total_bytes()};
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
