#include "headrace/verification.h"

#include <ranges>
#include <set>

#include "api/engine.h"
#include "base/data_types.h"
#include "base/layout.h"
#include "graph/import.h"
#include "graph/source_order.h"
#include "lowering/listener.h"
#include "lowering/origins.h"
#include "tools/arrays/elements.h"
#include "tools/survey.h"
#include "tools/verification/comparison.h"
#include "tools/verification/isolation.h"

// Asking for an inner value keeps it out of any fusion, and so would hide the very faults that are
// looked for. So the rewritten model is asked only for the values that it computes anyway.
//
// Rounding grows from node to node, and a quantizer makes whole steps of it. So a value that
// differs is computed once more as written, from the rewritten model's own values just before it.

namespace headrace::tools {
namespace {

/// How much of the inner values one call is asked for. A model with more is called several times.
constexpr std::size_t bytes_per_call = std::size_t{256} << 20;

using Culprit = Verification::Culprit;

/// The values that are left after the rewrites, each with the nodes that are fused to compute it.
class Survivors final : public LoweringListener {
 public:
  void end_node(const Node& node, Stage /*stage*/) override {
    for (const Value* output : node.outputs) {
      if (!node.is_shadow() && !output->name.empty()) {
        nodes.emplace(output->name, origin_of_steps(node)->nodes);
      }
    }
  }

  std::map<std::string, std::vector<NodeName>> nodes;
};

/// The named outputs of a call. Each call has a session of its own, and so starts alike.
TensorMap compute(const Model& model, const TensorMap& inputs,
                  const std::vector<std::string>& names) {
  // A call that names no outputs would compute all of them.
  if (names.empty()) {
    return {};
  }

  const TensorMap computed = model.run(inputs, {.outputs = names, .session = Session()});
  TensorMap results;
  for (const std::string& name : names) {
    results.set(name, computed.at(name));
  }
  return results;
}

/// Cuts the model's outputs into stretches of about `bytes_per_call`.
std::vector<std::vector<std::string>> split_outputs(const Model& model, const TensorMap& inputs) {
  const std::map<std::string, PlanInput> given(inputs.begin(), inputs.end());

  std::vector<std::vector<std::string>> stretches;
  std::size_t bytes = bytes_per_call;

  for (const auto& [name, shape] : model.plan(given).outputs) {
    if (bytes >= bytes_per_call) {
      stretches.emplace_back();
      bytes = 0;
    }
    stretches.back().push_back(name);

    const DataType dtype = model.outputs()[model.output_index(name)].dtype;
    bytes += shape ? Layout::dense(dtype, *shape).byte_count() : 0;
  }
  return stretches;
}

/// Integers follow exactly from these, and may decide shapes. Only the ranks are kept.
std::vector<ValueInfo> floating_arrays(std::vector<ValueInfo> values) {
  std::erase_if(values, [](const ValueInfo& value) {
    return !is_floating(value.dtype) || value.is_sequence || value.is_optional ||
           value.key_type != DataType::undefined;
  });

  for (ValueInfo& value : values) {
    if (value.shape) {
      std::ranges::fill(*value.shape, Dimension());
    }
  }
  return values;
}

class Verifier {
 public:
  Verifier(ModelSource source, const LoadOptions& options, std::optional<double> tolerance)
      : options_(options),
        tolerance_(tolerance),
        source_(without_functions(std::move(source), options)) {}

  Verification verify(const InputMaker& make_inputs) {
    compare_outputs(make_inputs);

    nodes_ = list_needed_nodes(source_, options_);
    std::vector<std::string> names;
    for (const NodeSource& node : nodes_) {
      for (const std::string& name : node.outputs) {
        if (!name.empty()) {
          names.push_back(name);
          producers_.emplace(name, &node);
        }
      }
    }

    compare_inner_values(names);
    trace_nans();
    return std::move(result_);
  }

 private:
  Model load(const ModelSource& source, bool optimize, std::vector<std::string> outputs,
             LoweringListener* listener = nullptr) const {
    LoadOptions options = options_;
    options.optimize = optimize;
    options.select.clear();
    options.skip_padding = false;
    options.outputs = std::move(outputs);
    return model_of(std::make_shared<const Engine>(source, options, listener));
  }

  void compare_outputs(const InputMaker& make_inputs) {
    const Model rewritten = load(source_, /*optimize=*/true, options_.outputs, &survivors_);
    const Model written = load(source_, /*optimize=*/false, options_.outputs);
    result_.summary = rewritten.summary();

    // Comparisons need contiguous arrays on the host, and inputs there bring results there.
    for (const auto& [name, given] : make_inputs(rewritten)) {
      inputs_.set(name, given.is_array() ? contiguous(given.to("cpu")) : given);
      note_nans(name, inputs_.at(name));
    }
    for (const auto& [name, weights] : source_.graph.constants) {
      note_nans(name, weights);
    }

    std::vector<std::string> names;
    std::ranges::transform(written.outputs(), std::back_inserter(names), &ValueInfo::name);
    const TensorMap actual = compute(rewritten, inputs_, names);

    for (const auto& [name, expected] : compute(written, inputs_, names)) {
      result_.outputs.push_back(
          {name, compare(actual.at(name), expected, tolerance_), find_nans(expected).has_value()});
    }
  }

  std::vector<std::string> surviving(std::vector<std::string> names) const {
    std::erase_if(names, [&](const std::string& name) {
      return !survivors_.nodes.contains(name) &&
             !std::ranges::contains(result_.outputs, name, &Verification::Output::name);
    });
    return names;
  }

  void compare_inner_values(const std::vector<std::string>& names) {
    result_.value_count = names.size();
    if (names.empty()) {
      return;
    }

    const Model rewritten = load(source_, /*optimize=*/true, surviving(names));
    const Model written = load(source_, /*optimize=*/false, names);

    for (const std::vector<std::string>& stretch : split_outputs(written, inputs_)) {
      const TensorMap actual = compute(rewritten, inputs_, surviving(stretch));
      std::vector<std::string> suspects;

      for (const auto& [name, expected] : compute(written, inputs_, stretch)) {
        note_nans(name, expected);
        if (actual.contains(name) && !agrees(name, actual.at(name), expected)) {
          suspects.push_back(name);
        }
      }

      if (!suspects.empty() && !result_.first_difference) {
        compare_in_isolation(suspects, rewritten, actual);
      }
    }

    if (result_.first_difference) {
      result_.first_drift.reset();
    }
  }

  bool agrees(const std::string& name, const Tensor& actual, const Tensor& expected) {
    const Difference difference = compare(actual, expected, tolerance_);
    ++result_.compared_count;
    result_.largest_error = std::max(result_.largest_error, difference.error);

    if (!difference.is_tolerated && !result_.first_drift) {
      result_.first_drift = blame_with_fused(name, difference);
    }
    return difference.is_tolerated;
  }

  void compare_in_isolation(const std::vector<std::string>& suspects, const Model& rewritten,
                            const TensorMap& actual) {
    const Isolation isolation = isolate(source_, suspects, floating_arrays(rewritten.outputs()));
    const Model written = load(isolation.source, /*optimize=*/false, isolation.results);

    TensorMap given = compute(rewritten, inputs_, isolation.given);
    for (const auto& [name, input] : inputs_) {
      given.set(name, input);
    }

    TensorMap inputs;
    for (const ValueInfo& input : written.accepted_inputs()) {
      if (given.contains(input.name)) {
        inputs.set(input.name, given.at(input.name));
      }
    }
    const TensorMap expected = compute(written, inputs, isolation.results);

    for (std::size_t index = 0; index < suspects.size(); ++index) {
      const Difference difference =
          compare(actual.at(suspects[index]), expected.at(isolation.results[index]), tolerance_);
      if (!difference.is_tolerated) {
        result_.first_difference = blame_with_fused(suspects[index], difference);
        return;
      }
    }
  }

  Culprit blame(const std::string& value, std::string description) const {
    Culprit culprit{.value = value, .description = std::move(description)};
    if (const auto found = producers_.find(value); found != producers_.end()) {
      culprit.node = {name_of(*found->second), found->second->type};
    }
    return culprit;
  }

  Culprit blame_with_fused(const std::string& name, const Difference& difference) {
    Culprit culprit = blame(name, difference.description);
    culprit.fused_nodes = survivors_.nodes[name];
    std::erase_if(culprit.fused_nodes,
                  [&](const NodeName& node) { return node.name == culprit.node.name; });
    return culprit;
  }

  void note_nans(const std::string& name, const Tensor& value) {
    if (std::optional<std::string> nans = find_nans(value)) {
      nans_.emplace_back(name, std::move(*nans));
    }
  }

  /// A NaN may be made and then masked, as in attention. Such a one must not take the blame for
  /// another that reaches an output.
  void trace_nans() {
    std::set<std::string_view> suspects;
    for (const Verification::Output& output : result_.outputs) {
      if (output.has_nan) {
        suspects.insert(output.name);
      }
    }
    const bool reaches_output = !suspects.empty();

    // Backwards, so the last that is taken is the first that ran.
    for (const auto& [name, description] : std::views::reverse(nans_)) {
      if (reaches_output && !suspects.contains(name)) {
        continue;
      }

      result_.first_nan = blame(name, description);
      if (const auto found = producers_.find(name); found != producers_.end()) {
        std::ranges::copy(names_read_by(*found->second), std::inserter(suspects, suspects.end()));
      }
    }
  }

  const LoadOptions& options_;
  const std::optional<double> tolerance_;
  const ModelSource source_;
  TensorMap inputs_;
  Survivors survivors_;

  std::vector<NodeSource> nodes_;
  std::map<std::string, const NodeSource*> producers_;

  /// Each value that has any and where they are, in the order that the values are computed.
  std::vector<std::pair<std::string, std::string>> nans_;
  Verification result_;
};

}  // namespace

}  // namespace headrace::tools

namespace headrace {

Verification verify(const std::filesystem::path& path, const LoadOptions& options,
                    const InputMaker& make_inputs, std::optional<double> tolerance) {
  return reporting_lack_of_memory([&] {
    return tools::Verifier(onnx::read_model(path, nullptr, read_options(options)), options,
                           tolerance)
        .verify(make_inputs);
  });
}

}  // namespace headrace
