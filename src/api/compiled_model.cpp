#include "api/compiled_model.h"

#include <utility>

#include "api/calls/booleans.h"
#include "api/devices/builtins.h"
#include "api/inspection/summarizer.h"
#include "base/elements.h"
#include "base/pages.h"
#include "extension/mock_messages.h"
#include "extension/substitution.h"
#include "graph/import.h"
#include "rewrite/optimize.h"
#include "runtime/device/device_tensors.h"

namespace headrace {
namespace {

std::optional<Mock> mock_of(const LoadOptions& options) {
  if (const auto* mock = std::get_if<Mock>(&options.mock)) {
    return *mock;
  }
  return std::get<bool>(options.mock) ? std::optional(Mock()) : std::nullopt;
}

}  // namespace

CompiledModel::CompiledModel(ModelSource source, const Target& target, const LoadOptions& options,
                             OutputRequests requests, std::span<const VariableUse> variables,
                             const Plugins& plugins, LoweringListener* listener)
    : target_(target),
      plugins_(plugins),
      mock_(mock_of(options)),
      optimizes_(options.optimize),
      requests_(std::move(requests)),
      variables_(variables),
      input_count_(source.graph.inputs.size()),
      accepted_inputs_(source.graph.inputs) {
  if (!source.graph.defaults.empty()) {
    keep_for_overrides(source);
  }
  load(std::move(source), folded_, listener);

  // With another value for an initializer, an input may have readers that were folded away.
  for (const ProgramOutput& output : folded_.program->program().outputs) {
    updated_inputs_.push_back(overrides_ == nullptr ? output.updated_input : std::nullopt);
  }
}

std::unique_ptr<Graph> CompiledModel::import_source(ModelSource source, Summary& summary) const {
  for_each_node(source.graph,
                [&](const NodeSource& node) { ++summary.source_operators[qualified_type(node)]; });

  // The first graph is the model's own, and the others are its branches and loops.
  OutputRequests requests = requests_;
  const MakeRewriter optimizer = [&](Graph& graph) {
    return make_optimizer(graph, target_, std::exchange(requests, {}), summary);
  };
  NodeSubstitution substitution(plugins_, mock_ ? &*mock_ : nullptr);

  try {
    std::unique_ptr<Graph> graph =
        import_graph(std::move(source), target_.registries.operators,
                     optimizes_ ? optimizer : MakeRewriter(), &substitution);
    if (!optimizes_) {
      select_from_outputs(*graph, target_, requests_.selections);
    }
    summary.mocked = substitution.mocked();
    return graph;
  } catch (Error& error) {
    mention_guesses(error, substitution.mocked());
    throw;
  }
}

/// The graph is gone when this returns, so the load stage can free each weight once it is packed.
Program CompiledModel::lower_source(ModelSource source, Loaded& loaded,
                                    LoweringListener* listener) const {
  const std::unique_ptr<Graph> graph = import_source(std::move(source), loaded.summary);
  for (const NamedValue& output : graph->outputs()) {
    loaded.outputs.push_back(output.value->facts.detached());
  }

  loaded.has_effect = graph->has_effect();

  GraphPart part = GraphPart::whole(*graph);
  part.is_resident = !target_.device.is_host();
  if (optimizes_) {
    part.variables = variables_;
  }

  Summarizer summarizer(loaded.summary);
  const std::array<LoweringListener*, 2> listeners = {&summarizer, listener};
  Target followed = target_;
  followed.listeners = std::span(listeners).first(listener == nullptr ? 1 : 2);

  Program program = lower(part, followed);
  loaded.summary.streams = program.stream_count;
  return program;
}

void CompiledModel::load(ModelSource source, Loaded& loaded, LoweringListener* listener) const {
  try {
    const LoadThreads threads = lend_threads(target_.threads);
    const PageStock stock;
    Program program = lower_source(std::move(source), loaded, listener);
    loaded.program.emplace(std::move(program), target_.device);
  } catch (const InputError& error) {
    // There are no inputs yet: what a rule or a kernel has refused is the model's own doing.
    throw ModelError(error.what());
  }

  loaded.summary.threads = target_.threads;
  loaded.summary.constant_bytes = loaded.program->frame().held_bytes();
}

void CompiledModel::keep_for_overrides(const ModelSource& source) {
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

const CompiledModel::Loaded& CompiledModel::choose_program(std::span<const Tensor>& inputs,
                                                           std::vector<Tensor>& completed) const {
  const std::span<const Tensor> overriding = inputs.subspan(input_count_);
  if (std::ranges::none_of(overriding, &Tensor::operator bool)) {
    inputs = inputs.first(input_count_);
    return folded_;
  }

  std::call_once(overrides_->is_lowered, [&] { load(overrides_->source, overrides_->loaded); });

  completed.assign(inputs.begin(), inputs.end());
  for (std::size_t index = 0; index < overriding.size(); ++index) {
    if (!overriding[index]) {
      completed[input_count_ + index] = overrides_->defaults[index];
    }
  }
  inputs = completed;
  return overrides_->loaded;
}

void CompiledModel::bring_within_reach(const Program& program, std::span<const Tensor>& inputs,
                                       std::vector<Tensor>& completed) const {
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Device* device = device_of(inputs[index]);
    const bool is_usable = device == nullptr ? !has_stray_booleans(inputs[index])
                                             : device == &target_.device &&
                                                   program.inputs[index].place == Place::device;
    if (is_usable) {
      continue;
    }

    if (completed.empty()) {
      completed.assign(inputs.begin(), inputs.end());
      inputs = completed;
    }
    completed[index] =
        device == nullptr ? with_normal_booleans(completed[index]) : to_host(completed[index]);
  }
}

Execution::Execution(const CompiledModel& model, std::span<const Tensor> inputs)
    : model_(model), inputs_(inputs), loaded_(model.choose_program(inputs_, completed_)) {
  check_inputs(model.accepted_inputs_, inputs_);
  model.bring_within_reach(loaded_.program->program(), inputs_, completed_);
  executor_.emplace(loaded_.executors, *loaded_.program);
}

void Execution::explain(InputError& error) const {
  if (!inputs_.empty()) {
    reword(error,
           fmt::format("{}; {}", error.what(), describe_inputs(model_.accepted_inputs_, inputs_)));
  }
  mention_guesses(error, loaded_.summary.mocked);
}

}  // namespace headrace
