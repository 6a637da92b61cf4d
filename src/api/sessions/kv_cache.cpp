#include "api/sessions/kv_cache.h"

#include <array>
#include <set>

#include "base/elements.h"
#include "base/errors.h"

namespace headrace {
namespace {

// Those of Hugging Face's Optimum, which ONNX Runtime GenAI's builder follows.
const std::string past_prefix = "past_key_values.";
const std::string present_prefix = "present.";
constexpr std::string_view cache_switch_name = "use_cache_branch";
constexpr std::string_view encoder_mark = ".encoder.";

/// What the names of a hybrid model's recurrent state begin with, as inputs and as outputs: those
/// of ONNX Runtime GenAI's builder, and those of Optimum.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> recurrent_prefixes = {{
    {"past.", "present."},
    {"past_conv.", "present_conv."},
    {"past_recurrent.", "present_recurrent."},
}};

std::vector<StatePair> find_recurrent_state(const GraphSource& graph) {
  std::set<std::string_view> outputs;
  for (const ValueInfo& output : graph.outputs) {
    outputs.insert(output.name);
  }

  std::vector<StatePair> pairs;
  for (const ValueInfo& input : graph.inputs) {
    for (const auto& [past, present] : recurrent_prefixes) {
      if (!input.name.starts_with(past)) {
        continue;
      }
      if (std::string output = std::string(present) + input.name.substr(past.size());
          outputs.contains(output)) {
        pairs.push_back({.name = input.name,
                         .output = std::move(output),
                         .default_start = VariableUse::Default::zeros_for_batch});
      }
    }
  }
  return pairs;
}

/// ONNX Runtime GenAI's builder leaves the size of a head open, under a name of its own.
VariableUse::Default empty_start_of(const ValueInfo& past) {
  const bool has_open_width =
      past.shape && !past.shape->empty() && past.shape->back() == Dimension("kv_cache_dim");
  return has_open_width ? VariableUse::Default::empty_past_of_any_width
                        : VariableUse::Default::empty_past;
}

/// A graph for the prompt may have only the outputs, and one for the steps may lack some of them.
FileState find_kv_cache(GraphSource& graph) {
  FileState state;
  if (const auto found = std::ranges::find(graph.inputs, cache_switch_name, &ValueInfo::name);
      found != graph.inputs.end()) {
    state.cache_switch = *found;
    graph.inputs.erase(found);
  }

  std::map<std::string, std::string> presents;
  for (const ValueInfo& output : graph.outputs) {
    if (output.name.starts_with(present_prefix)) {
      presents[past_prefix + output.name.substr(present_prefix.size())] = output.name;
    }
  }

  state.pairs = find_recurrent_state(graph);
  for (const StatePair& pair : state.pairs) {
    if (pair.output->starts_with(present_prefix)) {
      presents.erase(past_prefix + pair.output->substr(present_prefix.size()));
    }
  }

  for (const ValueInfo& input : graph.inputs) {
    if (input.name.starts_with(past_prefix)) {
      const auto present = presents.extract(input.name);
      state.pairs.push_back(
          {.name = input.name,
           .output = present ? std::optional(present.mapped()) : std::nullopt,
           .default_start = present ? empty_start_of(input) : VariableUse::Default::none,
           .is_assigned_once = state.cache_switch && input.name.contains(encoder_mark)});
    }
  }
  for (const auto& [name, output] : presents) {
    state.pairs.push_back({.name = name,
                           .is_read = false,
                           .output = output,
                           .default_start = VariableUse::Default::none});
  }

  if (state.pairs.empty()) {
    fail<InputError>("state='auto' finds no input '{}*' and no output '{}*' in the model",
                     past_prefix, present_prefix);
  }
  return state;
}

}  // namespace

FileState find_state(GraphSource& graph, const State& state) {
  FileState found = state.is_auto() ? find_kv_cache(graph) : FileState();
  for (const auto& [input, output] : state.pairs()) {
    found.pairs.push_back({.name = input, .output = output});
  }
  return found;
}

void set_cache_switch(GraphSource& graph, const ValueInfo& input, const VariableLayout& layout,
                      bool has_past) {
  const Shape shape = input.shape && input.shape->empty() ? Shape() : Shape{1};
  graph.constants.emplace_back(
      input.name, make_tensor(DataType::boolean, shape, {has_past ? std::int64_t{1} : 0}));

  // With a past, the file gives dummies for these. Whoever asks for one gets the cache itself.
  for (const VariableUse& use : layout.variables) {
    if (has_past && use.is_assigned_once && use.output) {
      const std::string dummy = graph.outputs[*use.output].name;
      for (ValueInfo& output : graph.outputs) {
        output.name = output.name == dummy ? graph.inputs[*use.input].name : output.name;
      }
    }
  }
}

}  // namespace headrace
