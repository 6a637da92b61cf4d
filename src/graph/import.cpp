#include "graph/import.h"

#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/hash.h"
#include "graph/functions.h"
#include "graph/source_order.h"
#include "headrace/error_code.h"
#include "headrace/text.h"

namespace headrace {
namespace {

void require_support(const ModelSource& model, const OperatorRegistry& registry,
                     const Substitution* substitution) {
  const auto counts = count_missing_operators(model, registry, substitution);

  std::vector<std::string> missing;
  missing.reserve(counts.size());
  for (const auto& [name, count] : counts) {
    missing.push_back(fmt::format("{} ({})", name, count_of(count, "node")));
  }

  const auto opset = model.opsets.find("");
  if (opset != model.opsets.end() && opset->second > newest_opset) {
    missing.push_back(fmt::format("opset {} (the newest is {})", opset->second, newest_opset));
  }

  missing.append_range(model.unsupported);
  if (!missing.empty()) {
    throw MissingOperators(
        fmt::format("the model needs what Headrace does not support: {}", fmt::join(missing, ", ")),
        counts);
  }
}

/// Only an input's type, rank and fixed sizes bind. Names are labels, so each other size is
/// unknown.
Facts declared_facts(const ValueInfo& input) {
  if (input.dtype == DataType::undefined) {
    fail<ModelError>("the input '{}' has no type", input.name);
  }

  Facts facts{.dtype = input.dtype,
              .is_sequence = input.is_sequence,
              .is_optional = input.is_optional,
              .key_type = input.key_type};
  if (input.shape && facts.is_array()) {
    facts.shape.emplace();
    for (const Dimension& dimension : *input.shape) {
      const auto* size = std::get_if<std::int64_t>(&dimension);
      facts.shape->push_back(size != nullptr && *size >= 0 ? Dim(*size) : Dim::unknown());
    }
  }
  return facts;
}

/// A loop's body is imported again whenever the shapes that it carries turn out to change, so
/// nested loops can take exponential time. This allows three rounds at each of four levels.
std::size_t import_allowance(const GraphSource& graph) {
  std::size_t count = 0;
  for_each_node(graph, [&](const NodeSource& /*node*/) { ++count; });
  return 81 * count + 10'000;
}

/// What all the scopes of a model share.
struct Context {
  const ModelSource& model;
  const OperatorRegistry& registry;
  const MakeRewriter& make_rewriter;
  Substitution* substitution;

  /// How many more nodes may be imported.
  mutable std::size_t allowance;

  std::unique_ptr<Rewriter> rewriter_for(Graph& graph) const {
    return make_rewriter ? make_rewriter(graph) : std::make_unique<Rewriter>();
  }
};

class Importer final : public Scope, public FileScope {
 public:
  /// `outer` builds the same graph if this is an inlined subgraph, and another if it is a real one.
  Importer(const Context& context, const GraphSource& source, Graph& graph, Rewriter& rewriter,
           Importer* outer = nullptr)
      : context_(context), source_(source), graph_(graph), rewriter_(rewriter), outer_(outer) {}

  void import_whole(const std::vector<Facts>& inputs) {
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const std::string& name = source_.inputs[index].name;
      define(name, graph_.add_input(name, inputs[index]));
    }

    const std::vector<Value*> outputs = import_body();
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      graph_.add_output(source_.outputs[index].name, outputs[index]);
    }
    rewriter_.finish();
  }

  FileScope& file() override { return *this; }

  Graph& graph() override { return graph_; }

  const OperatorRegistry& registry() const override { return context_.registry; }

  std::vector<Value*> add_node(const Operator* op, std::vector<Value*> inputs, const Origin* origin,
                               std::size_t output_count) override {
    return rewriter_.simplify(
        graph_.insert(nullptr, op, std::move(inputs), {origin}, output_count));
  }

  Value* find(std::string_view name) override {
    if (const auto found = values_.find(name); found != values_.end()) {
      return found->second;
    }
    if (outer_ == nullptr) {
      fail<ModelError>("the value '{}' is used but never defined", name);
    }

    Value* value = outer_->find(name);
    return values_[name] = is_inlined() ? value : capture(name, value);
  }

  /// The first that has a shape, from this graph outwards, or else the last that has a type.
  ValueInfo find_annotation(std::string_view name) override {
    // Only stand-ins ask, so most loads need no index.
    if (!annotations_) {
      annotations_.emplace();
      for (const auto* values : {&source_.inputs, &source_.outputs, &source_.annotations}) {
        for (const ValueInfo& value : *values) {
          if (value.dtype != DataType::undefined && !(*annotations_)[value.name].shape) {
            (*annotations_)[value.name] = value;
          }
        }
      }
    }

    const ValueInfo own =
        !name.empty() && annotations_->contains(name) ? annotations_->at(name) : ValueInfo();
    const ValueInfo outer = own.shape || outer_ == nullptr ? own : outer_->find_annotation(name);
    return outer.dtype == DataType::undefined ? own : outer;
  }

  Subgraph build_subgraph(const GraphSource& source, const std::vector<Facts>& inputs) override {
    require_input_count(source, inputs.size());

    auto graph = std::make_shared<Graph>();
    const std::unique_ptr<Rewriter> rewriter = context_.rewriter_for(*graph);
    Importer inner(context_, source, *graph, *rewriter, this);
    inner.import_whole(inputs);
    return {std::move(graph), std::move(inner.captured_)};
  }

  std::vector<Value*> inline_subgraph(const GraphSource& source,
                                      const std::vector<Value*>& inputs) override {
    require_input_count(source, inputs.size());

    Importer inner(context_, source, graph_, rewriter_, this);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      inner.define(source.inputs[index].name, inputs[index]);
    }
    return inner.import_body();
  }

 private:
  static void require_input_count(const GraphSource& source, std::size_t count) {
    if (source.inputs.size() != count) {
      fail<ModelError>("its {} must have {} inputs, but has {}", source.name, count,
                       source.inputs.size());
    }
  }

  bool is_inlined() const { return outer_ != nullptr && &outer_->graph_ == &graph_; }

  std::vector<Value*> import_body() {
    for (const auto& [name, tensor] : source_.constants) {
      define(name, graph_.add_constant(tensor));
    }
    for (const NodeSource& node : source_.nodes) {
      import_node(node);
    }

    std::vector<Value*> outputs;
    outputs.reserve(source_.outputs.size());
    for (const ValueInfo& output : source_.outputs) {
      outputs.push_back(find_output(output));
    }
    return outputs;
  }

  void define(const std::string& name, Value* value) {
    if (!values_.try_emplace(name, value).second) {
      fail<ModelError>("the value '{}' is defined twice", name);
    }
    if (value->name.empty() && !is_inlined()) {
      value->name = name;
    }
  }

  Value* capture(std::string_view name, Value* outer_value) {
    if (outer_value->is_constant()) {
      return graph_.add_constant(outer_value->facts.elements);
    }
    captured_.push_back(outer_value);
    return graph_.add_input(std::string(name), outer_value->facts.detached());
  }

  void import_node(const NodeSource& node) {
    if (context_.allowance == 0) {
      fail<UnsupportedError>("loops nested so deep, and changing their shapes, are not supported");
    }
    --context_.allowance;

    std::span<const std::string> outputs = node.outputs;
    while (!outputs.empty() && outputs.back().empty()) {
      outputs = outputs.first(outputs.size() - 1);
    }

    Origin* origin = graph_.add_origin({name_of(node), node.type, node.stream});

    try {
      std::vector<Value*> inputs;
      inputs.reserve(node.inputs.size());
      for (const std::string& name : node.inputs) {
        inputs.push_back(name.empty() ? nullptr : find(name));
      }

      const Definition definition{node.domain,     node.type,      context_.model.opset_of(node),
                                  node.attributes, outputs.size(), &node.subgraphs};
      origin->slice_hints = SliceHints::parse(definition);

      const ImportedNode imported{node, definition, inputs, *origin, source_, context_.model.graph};
      const std::vector<Value*> results = context_.substitution == nullptr
                                              ? imported.expand(*this)
                                              : context_.substitution->import(*this, imported);

      for (std::size_t index = 0; index < outputs.size(); ++index) {
        if (!outputs[index].empty()) {
          define(outputs[index], results[index]);
        }
      }
    } catch (Error& error) {
      add_context(error, origin->describe());
      throw;
    }
  }

  Value* find_output(const ValueInfo& output) {
    Value* value = find(output.name);
    if (output.dtype != DataType::undefined && output.dtype != value->facts.dtype) {
      fail<ModelError>("the output '{}' is declared as {}, but is computed as {}", output.name,
                       output.dtype, value->facts.dtype);
    }
    return value;
  }

  const Context& context_;
  const GraphSource& source_;
  Graph& graph_;
  Rewriter& rewriter_;
  Importer* outer_;

  FlatMap<std::string_view, Value*> values_;
  std::vector<Value*> captured_;
  std::optional<FlatMap<std::string_view, ValueInfo>> annotations_;
};

}  // namespace

std::string qualified_type(const NodeSource& node) {
  return node.domain.empty() ? node.type : node.domain + "." + node.type;
}

const std::string& name_of(const NodeSource& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name;
}

std::vector<Value*> ImportedNode::expand(Scope& scope) const {
  try {
    std::vector<Value*> outputs = Expansion::expand(scope, definition, inputs, &origin);
    definition.require_all_read();
    return outputs;
  } catch (const ModelError& error) {
    throw InvalidNode(error.what());
  }
}

std::map<std::string, std::size_t> count_missing_operators(const ModelSource& source,
                                                           const OperatorRegistry& registry,
                                                           const Substitution* substitution) {
  std::map<std::string, std::size_t> counts;

  for_each_node(source.graph, [&](const NodeSource& node) {
    const int opset = source.opset_of(node);
    const bool is_covered = substitution != nullptr && substitution->covers(node, opset);

    if (!is_covered && registry.find(node.domain, node.type, opset) == nullptr) {
      const bool has_later_version = registry.entries().contains({node.domain, node.type});
      ++counts[qualified_type(node) +
               (has_later_version ? fmt::format(" at opset {}", opset) : "")];
    }
  });
  return counts;
}

std::unique_ptr<Graph> import_graph(ModelSource source, const OperatorRegistry& registry,
                                    const MakeRewriter& make_rewriter, Substitution* substitution) {
  inline_functions(source, registry);
  require_support(source, registry, substitution);
  sort_nodes(source.graph);

  std::vector<Facts> inputs(source.graph.inputs.size());
  std::ranges::transform(source.graph.inputs, inputs.begin(), declared_facts);

  const Context context{source, registry, make_rewriter, substitution,
                        import_allowance(source.graph)};
  auto graph = std::make_unique<Graph>();
  const std::unique_ptr<Rewriter> rewriter = context.rewriter_for(*graph);
  Importer(context, source.graph, *graph, *rewriter).import_whole(inputs);
  return graph;
}

}  // namespace headrace
