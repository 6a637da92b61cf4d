#include "ops/control/iteration.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

// Scan as opset 8 has it, where each operand has a batch axis first. It becomes an iteration over
// the samples, whose body is a Loop over the steps.

namespace headrace {
namespace {

/// The spaces keep these apart from the names that exporters give.
std::string sample_input(std::size_t index) {
  return fmt::format("scanned sample {}", index);
}

/// The Scan's body as that of a Loop, which fetches its own items.
GraphSource step_body(GraphSource body, std::size_t carried) {
  std::vector<NodeSource> fetches;
  for (std::size_t index = carried; index < body.inputs.size(); ++index) {
    fetches.push_back({.type = "Gather",
                       .inputs = {sample_input(index), "scan step"},
                       .outputs = {body.inputs[index].name}});
  }

  body.nodes.insert(body.nodes.begin(), fetches.begin(), fetches.end());
  body.inputs.resize(carried);
  body.inputs.insert(body.inputs.begin(), {{.name = "scan step"}, {.name = "scan goes on"}});
  body.outputs.insert(body.outputs.begin(), {.name = "scan goes on"});
  return body;
}

/// Its inputs are one sample of each operand, and then the number of steps.
GraphSource sample_body(const GraphSource& body, std::size_t carried) {
  GraphSource sample{.name = body.name};
  NodeSource loop{
      .type = "Loop", .inputs = {"scan length", ""}, .subgraphs = {step_body(body, carried)}};

  for (std::size_t index = 0; index < body.inputs.size(); ++index) {
    sample.inputs.push_back({.name = sample_input(index)});
    if (index < carried) {
      loop.inputs.push_back(sample_input(index));
    }
  }
  sample.inputs.push_back({.name = "scan length"});

  for (std::size_t index = 0; index < body.outputs.size(); ++index) {
    loop.outputs.push_back(fmt::format("scan result {}", index));
    sample.outputs.push_back({.name = loop.outputs.back()});
  }
  sample.nodes.push_back(std::move(loop));
  return sample;
}

void expand_batched_scan(Expansion& node) {
  const Definition& definition = node.definition();
  const GraphSource& body = definition.subgraph("body");
  const auto scanned = definition.required<std::int64_t>("num_scan_inputs");
  if (node.input_count() != body.inputs.size() + 1 || scanned < 1 ||
      scanned > std::ssize(body.inputs)) {
    fail<ModelError>("its inputs, those of its body and num_scan_inputs do not agree");
  }
  if (node.exact_inputs().front() != nullptr) {
    fail<UnsupportedError>("the input sequence_lens is not supported");
  }

  const Integers directions = definition.integers("directions").value_or(Integers(scanned));
  if (std::ssize(directions) != scanned) {
    fail<ModelError>("the attribute 'directions' must have {} entries", scanned);
  }

  const std::size_t carried = body.inputs.size() - scanned;
  std::vector<Iteration::Input> inputs;

  for (std::size_t index = 0; index < body.inputs.size(); ++index) {
    Value* value = node.exact_input(index + 1);
    if (index >= carried && directions[index - carried] != 0) {
      value = reverse_axis({node, value}, 1);
    }
    inputs.push_back({Iteration::Role::item, value});
  }

  // With the greatest length, a shorter input is an error, and no longer one is cut off.
  Value* steps = node.integers({0});
  for (const Iteration::Input& input : std::span(inputs).subspan(carried)) {
    steps = node.apply("Max", {steps, size_along({node, input.value}, 1)});
  }
  inputs.push_back({Iteration::Role::whole, steps});
  node.set_outputs(Iteration::add(node, sample_body(body, carried), std::move(inputs),
                                  Iteration::Collection::stack));
}

}  // namespace

void register_batched_scan(Registrar& registrar) {
  registrar.add_expansion("Scan", 8, &expand_batched_scan);
}

}  // namespace headrace
