#include "api/compiled_model.h"

#include <utility>

#include "graph/import.h"
#include "rewrite/optimize.h"

namespace headrace {
namespace {

std::vector<Summary::Stage> name_stages(const KernelCounts& counts) {
  return {{"load", counts[index_of(Stage::load)]},
          {"shape", counts[index_of(Stage::shape)]},
          {"run", counts[index_of(Stage::run)]}};
}

}  // namespace

CompiledModel::CompiledModel(ModelSource source, const Target& target, const LoadOptions& options,
                             std::vector<Region::Update> updates)
    : target_(target),
      optimizes_(options.optimize),
      updates_(std::move(updates)),
      input_count_(source.graph.inputs.size()),
      accepted_inputs_(source.graph.inputs) {
  if (!source.graph.defaults.empty()) {
    keep_for_overrides(source);
  }
  load(std::move(source), folded_);
}

/// The graph is gone when this returns, so the load stage can free each weight once it is packed.
Program CompiledModel::lower_source(ModelSource source, Loaded& loaded) const {
  for (const NodeSource& node : source.graph.nodes) {
    ++loaded.summary.source_operators[qualified_type(node)];
  }

  const MakeRewriter optimizer = [&](Graph& graph) { return make_optimizer(graph, target_); };
  const std::unique_ptr<Graph> graph = import_graph(std::move(source), target_.registries.operators,
                                                    optimizes_ ? optimizer : MakeRewriter());

  for (const Node& node : graph->nodes()) {
    ++loaded.summary.rewritten_operators[node.op->type];
  }
  for (const NamedValue& output : graph->outputs()) {
    loaded.outputs.push_back(output.value->facts.detached());
  }

  Region region = Region::whole(*graph);
  if (optimizes_) {
    region.updates = updates_;
  }

  KernelCounts counts;
  Target counting = target_;
  counting.counts = &counts;

  Program program = lower(region, counting);
  loaded.summary.stages = name_stages(counts);
  loaded.summary.streams = program.stream_count;
  return program;
}

void CompiledModel::load(ModelSource source, Loaded& loaded) const {
  try {
    Program program = lower_source(std::move(source), loaded);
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

}  // namespace headrace
