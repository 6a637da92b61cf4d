#include "api/engine.h"

#include <utility>

#include "api/compiled_model.h"
#include "api/devices/builtins.h"
#include "api/output_requests.h"
#include "api/sessions/kv_cache.h"
#include "api/sessions/session_data.h"
#include "api/sessions/transaction.h"
#include "api/slicing.h"
#include "base/scope_exit.h"
#include "base/strings.h"
#include "extension/mock_messages.h"
#include "graph/functions.h"
#include "ops/random/seeds.h"
#include "runtime/lockstep.h"

namespace headrace {
namespace {

void require_positive(std::optional<std::int64_t> count, std::string_view name) {
  if (count && *count < 1) {
    fail<InputError>("{} must be at least 1, but is {}", name, *count);
  }
}

DataType parse_precision(const std::string& name, const Device& device) {
  if (name == "fp32" || (name == "tf32" && !device.is_host())) {
    return DataType::float32;
  }
  if (name == "fp16" && !device.is_host()) {
    return DataType::float16;
  }
  if (name == "int8" && device.is_host()) {
    return DataType::int8;
  }
  if (name != "bf16") {
    fail<InputError>("precision must be 'fp32'{} or 'bf16', but is '{}'",
                     device.is_host() ? ", 'int8'" : ", 'tf32', 'fp16'", name);
  }
  return DataType::bfloat16;
}

Target make_target(const LoadOptions& options, const Registries& registries, const Device& device) {
  require_positive(options.threads, "threads");
  require_positive(options.streams, "streams");

  return {.registries = registries,
          .device = device,
          .threads = granted_threads(options.threads),
          .streams = options.streams,
          .slicing = slice_settings(options, device),
          .precision = parse_precision(options.precision, device),
          .allows_tf32 = options.precision != "fp32"};
}

void check_assignments(const VariableLayout& layout, const CompiledModel& model) {
  for (const VariableUse& use : layout.variables) {
    if ((use.input && model.accepted_inputs()[*use.input].dtype == DataType::string) ||
        (use.output && model.output_facts()[*use.output].dtype == DataType::string)) {
      fail<UnsupportedError>("variable '{}' cannot hold strings", use.name);
    }
    if (!use.output) {
      continue;
    }

    const Facts& assigned = model.output_facts()[*use.output];
    if (!assigned.is_array()) {
      fail<UnsupportedError>("variable '{}' can only be assigned a plain tensor", use.name);
    }
    if (use.input && model.accepted_inputs()[*use.input].dtype != assigned.dtype) {
      fail<ModelError>("variable '{}' is read as {}, but assigned {}", use.name,
                       model.accepted_inputs()[*use.input].dtype, assigned.dtype);
    }
  }
}

/// An output is described as the file declares it, and where the file is silent, as it is inferred.
/// It is silent on the sizes that the options have changed.
void complete(ValueInfo& output, const Facts& facts, bool is_changed) {
  output.dtype = facts.dtype;
  output.is_sequence = facts.is_sequence;
  output.key_type = facts.key_type;
  if ((output.shape && !is_changed) || !facts.shape) {
    return;
  }

  if (!output.shape || output.shape->size() != facts.shape->size()) {
    output.shape.emplace(facts.shape->size());
  }
  for (std::size_t axis = 0; axis < facts.shape->size(); ++axis) {
    if (const Dim& size = (*facts.shape)[axis]; size.is_number()) {
      (*output.shape)[axis] = size.value();
    }
  }
}

void disown(const Tensor& output) {
  MemoryBudget::disown(output.owner());
  if (output.is_sequence()) {
    std::ranges::for_each(output.items(), disown);
  } else if (output.is_map()) {
    disown(output.map_keys());
    disown(output.map_values());
  }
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

onnx::ReadOptions read_options(const LoadOptions& options) {
  return {.memory_limit = options.memory_limit,
          .external_data = &options.external_data,
          .external_data_folder = options.external_data_folder,
          .find_initializer = options.find_initializer,
          .override_dimension = options.override_dimension,
          .checksum = options.checksum};
}

Engine::Engine(ModelSource source, const LoadOptions& options, LoweringListener* listener,
               Provenance provenance)
    : Engine(std::move(source), options, builtin_registries(), find_device(options.device),
             listener) {
  provenance_ = std::move(provenance);
}

Engine::Engine(ModelSource source, const LoadOptions& options, const Registries& registries,
               const Device& device, LoweringListener* listener)
    : device_(device),
      budget_(source.budget ? source.budget : MemoryBudget::of(options.memory_limit)),
      plugins_(options.plugins),
      metadata_(source.metadata) {
  const MemoryBudget::Scope charging(budget_.get());
  const Target target = make_target(options, registries, device);

  // A function may read variables too.
  plugins_.override_functions(source);
  inline_functions(source, registries.operators);
  source.functions.clear();
  if (options.seed) {
    seed_random_nodes(source.graph, *options.seed);
  }

  const FileState state = find_state(source.graph, options.state);
  layout_ = lay_out_variables(source.graph, state.pairs, options.state_prefix, options.outputs);

  inputs_ = source.graph.inputs;
  inputs_.resize(layout_.required_inputs);
  accepted_outputs_ = source.graph.outputs;
  accepted_outputs_.resize(layout_.accepted_outputs);
  const OutputRequests requests = request_outputs(options, accepted_outputs_);

  const auto compile = [&](ModelSource variant, bool has_past) {
    if (state.cache_switch) {
      set_cache_switch(variant.graph, *state.cache_switch, layout_, has_past);
    }
    models_.push_back(std::make_unique<const CompiledModel>(std::move(variant), target, options,
                                                            requests, layout_.variables, plugins_,
                                                            has_past ? listener : nullptr));
    check_assignments(layout_, *models_.back());
  };

  if (state.cache_switch) {
    compile(source, /*has_past=*/false);
  }
  compile(std::move(source), /*has_past=*/true);

  for (std::size_t index = 0; index < accepted_outputs_.size(); ++index) {
    complete(accepted_outputs_[index], models_.front()->output_facts()[index],
             requests.selections.contains(index) || options.override_dimension);
  }

  updated_inputs_ = models_.front()->updated_inputs();
  if (updated_inputs_ != models_.back()->updated_inputs()) {
    std::ranges::fill(updated_inputs_, std::nullopt);
  }

  outputs_ = accepted_outputs_;
  outputs_.resize(layout_.returned_outputs);

  input_names_ = {accepted_inputs(), "input"};
  output_names_ = {accepted_outputs_, "output"};
  summarize();

  std::vector<std::string> names;
  std::ranges::transform(layout_.variables, std::back_inserter(names), &VariableUse::name);
  variable_names_ = std::make_shared<const std::vector<std::string>>(std::move(names));
}

Engine::~Engine() = default;

void Engine::summarize() {
  summary_ = models_.back()->summary();

  // A merged decoder's graph without a past has other nodes.
  if (models_.size() > 1) {
    const Summary& first = models_.front()->summary();
    summary_.streams = std::max(summary_.streams, first.streams);

    for (const MockedNode& node : first.mocked) {
      if (!std::ranges::contains(summary_.mocked, node.name, &MockedNode::name)) {
        summary_.mocked.push_back(node);
      }
    }
  }

  if (!summary_.mocked.empty()) {
    warnings_.push_back(warn_of_stand_ins(summary_.mocked));
  }
}

const std::vector<ValueInfo>& Engine::accepted_inputs() const {
  return models_.front()->accepted_inputs();
}

const CompiledModel& Engine::model_for(const Transaction& transaction) const {
  return transaction.has_past() ? *models_.back() : *models_.front();
}

void Engine::run(std::span<const Tensor> inputs, std::span<CallOutput> outputs, Call call,
                 const Session* session) const {
  const MemoryBudget::Scope charging(budget_.get());
  TextPool text;
  call.text = &text;

  using Time = KernelEvent::Clock;
  const Time::time_point start = call.observer == nullptr ? Time::time_point() : Time::now();
  check_output_buffers(accepted_outputs_, outputs, updated_inputs_, accepted_inputs(), inputs);
  place_results(inputs, outputs);

  if (layout_.variables.empty()) {
    const Execution execution(*models_.front(), inputs);
    execution.explaining_errors(
        [&] { execution.executor().run(execution.inputs(), outputs, call); });
  } else {
    run_with_variables(inputs, outputs, call, session_or_own(session));
  }

  if (call.observer != nullptr) {
    call.observer->on_call(start, Time::now());
  }
  hand_over(outputs);
}

/// An output is the caller's to keep for as long as it likes, so it gets its own text, and leaves
/// the model's budget.
void Engine::hand_over(std::span<CallOutput> outputs) const {
  for (CallOutput& output : outputs) {
    if (holds_strings(output.tensor)) {
      output.tensor = with_own_text(output.tensor);
    }
    if (budget_ != nullptr) {
      disown(output.tensor);
    }
  }
}

/// Random numbers, for one, must be drawn in the order of the calls.
bool Engine::runs_in_lockstep() const {
  return device_.is_host() && std::ranges::none_of(models_, &CompiledModel::has_effect);
}

/// Inputs that are given on the device bring results on the device.
void Engine::place_results(std::span<const Tensor> inputs, std::span<CallOutput> outputs) const {
  bool has_device_input = false;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index].is_on_host()) {
      check_device(device_, inputs[index], "input", accepted_inputs()[index]);
      has_device_input = true;
    }
  }

  for (std::size_t index = 0; index < outputs.size(); ++index) {
    check_device(device_, outputs[index].tensor, "the buffer for output", accepted_outputs_[index]);
    outputs[index].stays_on_device =
        has_device_input && accepted_outputs_[index].dtype != DataType::string;
  }
}

void Engine::run_with_variables(std::span<const Tensor> inputs, std::span<CallOutput> outputs,
                                Call call, const Session& session) const {
  Interruption own;
  if (call.interruption == nullptr) {
    call.interruption = &own;
  }

  const auto turn = data_of(session).take_turn(VariableStore::Access::write, *call.interruption);
  const IdlePool<Transaction>::Lease lease(transactions_, layout_, accepted_inputs());
  Transaction& transaction = *lease;

  const ScopeExit ending([&] { transaction.end(); });
  transaction.begin(&turn, variable_names_, inputs, outputs);

  run_transaction(transaction, transaction.with_variables(call));
  call.interruption->seal();
  transaction.commit(outputs);
}

const ShapePlan& Engine::plan_transaction(Transaction& transaction,
                                          std::optional<Execution>& execution) const {
  // The second attempt, if there is one, finds the room that the first has made.
  while (true) {
    execution.emplace(model_for(transaction), transaction.inputs());

    const ShapePlan* plan = execution->explaining_errors([&] {
      const ShapePlan& found =
          execution->executor().plan(execution->inputs(), transaction.outputs());
      return transaction.provide_room(found) ? &found : nullptr;
    });
    if (plan != nullptr) {
      return *plan;
    }
  }
}

void Engine::run_transaction(Transaction& transaction, const Call& call) const {
  std::optional<Execution> execution;
  call.interruption->watch([&] { plan_transaction(transaction, execution); });

  execution->explaining_errors(
      [&] { execution->executor().run(execution->inputs(), transaction.outputs(), call); });
}

std::shared_ptr<Task> Engine::submit(std::vector<Tensor> inputs, std::vector<CallOutput> outputs,
                                     Deadline deadline,
                                     std::span<const std::shared_ptr<TaskQueue>> queues,
                                     const Session* session, std::shared_ptr<Observer> observer,
                                     const std::stop_token& stop_token) const {
  const Session& chosen = session_or_own(session);
  TaskQueue& first = queues.empty() ? *data_of(chosen).queue : *queues.front();
  const auto further = queues.subspan(std::min<std::size_t>(1, queues.size()));

  // Each further logical stream must start after the work that its queue holds now, not after what
  // it holds when the call runs. So each gets a stream of the device that waits for a marker
  // recorded now. A GPU's streams cannot wait for the host's, so there the whole call waits.
  DeviceStreams streams;
  if (!device_.is_host()) {
    for (const std::shared_ptr<TaskQueue>& queue : further) {
      first.wait(queue->record());
    }
  } else if (!further.empty()) {
    streams = device_.make_streams(queues.size(), summary_.threads);
    for (std::size_t index = 1; index < queues.size(); ++index) {
      streams[index]->wait(queues[index]->record()->event());
    }
  }

  auto body = [engine = shared_from_this(), chosen = chosen, streams = std::move(streams),
               observer = std::move(observer)](std::span<const Tensor> given,
                                               std::span<CallOutput> wanted,
                                               Interruption& interruption) {
    engine->run(given, wanted,
                {.interruption = &interruption, .streams = streams, .observer = observer.get()},
                &chosen);
  };
  auto task =
      std::make_shared<Task>(std::move(body), std::move(inputs), std::move(outputs), deadline);
  task->cancel_on(stop_token);
  first.push(task);

  if (!further.empty()) {
    const std::shared_ptr<Marker> end = first.record();
    for (const std::shared_ptr<TaskQueue>& queue : further) {
      queue->wait(end);
    }
  }
  return task;
}

Plan Engine::plan(const std::map<std::string, PlanInput>& inputs, const Session* session) const {
  const MemoryBudget::Scope charging(budget_.get());

  std::vector<Tensor> tensors(accepted_inputs().size());
  for (const auto& [name, input] : inputs) {
    const std::size_t index = input_names_.at(name);
    const auto* shape = std::get_if<Shape>(&input);
    tensors[index] =
        shape == nullptr ? std::get<Tensor>(input) : stand_in(accepted_inputs()[index], *shape);
  }

  // It is never committed, so the session stays as it is.
  Transaction transaction(layout_, accepted_inputs());

  const auto make_plan = [&](Executor& executor, std::span<const Tensor> checked) {
    const Program& program = executor.program();
    for (std::size_t index = 0; index < checked.size(); ++index) {
      if (program.inputs[index].is_key && checked[index].data() == nullptr) {
        fail<InputError>(
            "the values of input '{}' decide a shape, so a plan needs more than its shape",
            accepted_inputs()[index].name);
      }
    }

    const ShapePlan& shapes = executor.plan(checked, transaction.outputs());
    Plan plan{.arena_bytes = shapes.memory().total_bytes(),
              .mocked = summary_.mocked,
              .regions = describe_regions(shapes)};

    for (std::size_t index = 0; index < outputs_.size(); ++index) {
      plan.outputs.push_back({.name = outputs_[index].name});
      if (const ProgramOutput& output = program.outputs[index]; !output.is_dynamic) {
        plan.outputs.back().shape = shapes.frame().frames().at<Layout>(output.slot).shape;
      }
    }
    return plan;
  };

  const auto plan_with = [&](const VariableStore::Turn* turn) {
    transaction.begin(turn, variable_names_, tensors, std::vector<CallOutput>(outputs_.size()));
    const Execution execution(model_for(transaction), transaction.inputs());
    return execution.explaining_errors(
        [&] { return make_plan(execution.executor(), execution.inputs()); });
  };

  if (layout_.variables.empty()) {
    return plan_with(nullptr);
  }
  const auto turn = data_of(session_or_own(session)).take_turn(VariableStore::Access::write);
  return plan_with(&turn);
}

}  // namespace headrace
