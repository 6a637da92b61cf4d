#include "extension/guessed_rule.h"

#include <algorithm>

namespace headrace {
namespace {

/// A number, or the size of an axis of one of the rule's inputs.
struct SizeSource {
  std::optional<std::size_t> input{};
  std::size_t axis = 0;

  /// Also for an input that turns out to lack the axis.
  std::int64_t number = 1;

  Dim read(const Inference& rule) const {
    if (!input) {
      return number;
    }
    const std::optional<Dims>& shape = rule.input(*input).shape;
    if (!shape) {
      return Dim::unknown();
    }
    return axis < shape->size() ? (*shape)[axis] : number;
  }
};

struct OutputGuess {
  DataType dtype = DataType::undefined;

  /// Absent for the whole shape of the first input.
  std::optional<std::vector<SizeSource>> sizes{};
};

/// The axis with that name. Files give one name to different sizes, so `preferred` goes first.
std::optional<std::size_t> find_axis(const ValueInfo& value, const Dimension& name,
                                     std::size_t preferred) {
  if (!value.shape || value.is_sequence || value.is_optional) {
    return std::nullopt;
  }
  if (preferred < value.shape->size() && (*value.shape)[preferred] == name) {
    return preferred;
  }

  const auto found = std::ranges::find(*value.shape, name);
  return found == value.shape->end() ? std::nullopt
                                     : std::optional<std::size_t>(found - value.shape->begin());
}

class Guesser {
 public:
  Guesser(Scope& scope, const ImportedNode& node, const std::vector<Value*>& inputs)
      : scope_(scope), node_(node), inputs_(inputs) {
    const auto first = std::ranges::find_if(inputs, [](Value* input) { return input != nullptr; });
    if (first != inputs.end()) {
      first_input_ = first - inputs.begin();
    }
  }

  GuessedRule guess() {
    std::vector<OutputGuess> outputs;
    bool are_annotated = node_.definition.output_count > 0;

    for (std::size_t index = 0; index < node_.definition.output_count; ++index) {
      const ValueInfo annotation = scope_.file().find_annotation(node_.source.outputs[index]);
      outputs.push_back(guess_output(annotation));
      are_annotated = are_annotated && (annotation.shape || node_.source.outputs[index].empty());
    }

    const auto infer = [outputs, first = first_input_](Inference& rule) {
      for (std::size_t index = 0; index < outputs.size(); ++index) {
        rule.set_facts(
            {.dtype = outputs[index].dtype, .shape = shape_of(outputs[index], first, rule)}, index);
      }
      rule.prove();
    };

    const bool copies_input = first_input_ && !outputs.empty();
    return {{infer, shape_sources_},
            are_annotated ? "annotation" : (copies_input ? "first input" : "nothing")};
  }

 private:
  static std::optional<Dims> shape_of(const OutputGuess& output, std::optional<std::size_t> first,
                                      const Inference& rule) {
    if (!output.sizes) {
      return first ? rule.input(*first).shape : Dims();
    }

    Dims shape;
    for (const SizeSource& size : *output.sizes) {
      shape.push_back(size.read(rule));
    }
    return shape;
  }

  OutputGuess guess_output(const ValueInfo& annotation) {
    OutputGuess output{annotation.dtype};
    if (output.dtype == DataType::undefined) {
      output.dtype = first_input_ ? inputs_[*first_input_]->facts.dtype : DataType::float32;
    }

    if (annotation.shape) {
      output.sizes.emplace();
      for (const Dimension& dimension : *annotation.shape) {
        output.sizes->push_back(guess_size(dimension, output.sizes->size()));
      }
    }
    return output;
  }

  SizeSource guess_size(const Dimension& dimension, std::size_t axis) {
    if (const auto* size = std::get_if<std::int64_t>(&dimension); size != nullptr && *size >= 0) {
      return {.number = *size};
    }

    const bool is_named = std::holds_alternative<std::string>(dimension);
    const std::optional<SizeSource> named = is_named ? find_named(dimension, axis) : std::nullopt;
    return named.value_or(SizeSource{first_input_, axis});
  }

  /// Looks among the node's inputs, then its graph's, then the model's.
  std::optional<SizeSource> find_named(const Dimension& name, std::size_t axis) {
    for (std::size_t index = 0; index < node_.source.inputs.size(); ++index) {
      const ValueInfo input = scope_.file().find_annotation(node_.source.inputs[index]);
      if (const std::optional<std::size_t> found = find_axis(input, name, axis)) {
        return SizeSource{index, *found};
      }
    }

    for (const GraphSource* graph : {&node_.graph, &node_.outermost_graph}) {
      for (const ValueInfo& input : graph->inputs) {
        const std::optional<std::size_t> found = find_axis(input, name, axis);
        Value* value = found ? scope_.file().find(input.name) : nullptr;

        if (value != nullptr && value->facts.is_array()) {
          shape_sources_.push_back(value);
          return SizeSource{inputs_.size() + shape_sources_.size() - 1, *found};
        }
      }
    }
    return std::nullopt;
  }

  Scope& scope_;
  const ImportedNode& node_;
  const std::vector<Value*>& inputs_;
  std::optional<std::size_t> first_input_;
  std::vector<Value*> shape_sources_;
};

}  // namespace

GuessedRule guess_rule(Scope& scope, const ImportedNode& node, const std::vector<Value*>& inputs) {
  return Guesser(scope, node, inputs).guess();
}

}  // namespace headrace
