#include "rewrite/batch_axis.h"

#include <algorithm>
#include <unordered_set>

#include "ops/shape/dimensions.h"
#include "ops/shape/reshaping.h"

// The batch is a set of symbols: one of an input, and all that the rules' axis links tie to it. An
// axis is *cut* if its size is one of those or a broadcast of them, or a multiple of that where a
// reshape has merged it with later axes. The graph can be sliced if the batch shows nowhere else:
// not in another size, not in a value, and not on an axis without a link.

namespace headrace {
namespace {

/// Calls `visit` for each symbol in the size, until it returns true.
template <class Visitor>
bool any_symbol(const Dim& size, const Visitor& visit) {
  if (size.is_number()) {
    return false;
  }

  const Expression& expression = size.expression();
  if (expression.kind == Expression::Kind::symbol) {
    return visit(&expression);
  }

  const auto within = [&](const Dim& part) { return any_symbol(part, visit); };
  return std::ranges::any_of(expression.operands, within) ||
         std::ranges::any_of(expression.terms, [&](const auto& term) {
           return std::ranges::any_of(term.first, within);
         });
}

bool is_polynomial(const Dim& size) {
  return !size.is_number() && size.expression().kind == Expression::Kind::polynomial;
}

/// The operators whose second input is their result's shape, and means nothing else.
bool takes_target_shape(const Node& node) {
  return node.op->domain.empty() && (node.op->type == "Reshape" || node.op->type == "Expand");
}

class Batch {
 public:
  Batch(const Graph& graph, const Dim& size) : graph_(graph) {
    add(size);

    // A pass can find that an earlier node's axis belongs too. Real graphs take two or three.
    constexpr int most_passes = 16;
    for (int pass = 0; pass < most_passes && !is_complete_; ++pass) {
      const std::size_t known = symbols_.size();
      std::ranges::for_each(graph.nodes(), [&](const Node& node) { follow_links(node); });
      is_complete_ = symbols_.size() == known;
    }
  }

  std::optional<std::size_t> cut_axis(const Value* value) const {
    const Dims shape = value->facts.shape.value_or(Dims());
    const auto* found =
        std::ranges::find_if(shape, [&](const Dim& size) { return shows_in(size); });
    return found == shape.end() ? std::nullopt : std::optional<std::size_t>(found - shape.begin());
  }

  bool is_independent() const {
    const auto is_cut = [&](const NamedValue& output) {
      return cut_axis(output.value).has_value();
    };

    return is_complete_ && std::ranges::all_of(graph_.outputs(), is_cut) &&
           std::ranges::all_of(graph_.inputs(),
                               [&](const NamedValue& input) { return is_plain(input.value); }) &&
           std::ranges::all_of(graph_.nodes(), [&](const Node& node) { return keeps_apart(node); });
  }

 private:
  void add(const Dim& size) {
    any_symbol(size, [&](const Expression* symbol) {
      symbols_.insert(symbol);
      return false;
    });
  }

  bool shows_in(const Dim& size) const {
    return any_symbol(size, [&](const Expression* symbol) { return symbols_.contains(symbol); });
  }

  bool is_batch(const Dim& size) const {
    if (size.is_number()) {
      return false;
    }

    const Expression& expression = size.expression();
    return symbols_.contains(&expression) ||
           (expression.kind == Expression::Kind::broadcast &&
            std::ranges::all_of(expression.operands,
                                [&](const Dim& part) { return is_batch(part); }));
  }

  /// The batch, if the size is that times something that does not depend on it.
  std::optional<Dim> batch_factor(const Dim& size) const {
    if (!is_polynomial(size)) {
      return is_batch(size) ? std::optional(size) : std::nullopt;
    }

    const auto& terms = size.expression().terms;
    std::vector<Dim> factors = terms.begin()->first;
    std::erase_if(factors, [&](const Dim& factor) { return !shows_in(factor); });
    return terms.size() == 1 && factors.size() == 1 ? batch_factor(factors[0]) : std::nullopt;
  }

  /// Where the cut axis is the outermost of both, each sample is the same stretch of elements.
  bool reshapes_within_samples(const Node& node) const {
    const auto outermost_batch = [&](const Value* value) -> std::optional<Dim> {
      const Dims shape = value->facts.shape.value_or(Dims());
      const auto* size = std::ranges::find_if(shape, [](const Dim& other) { return other != 1; });
      return size == shape.end() ? std::nullopt : batch_factor(*size);
    };

    const std::optional<Dim> batch = outermost_batch(node.inputs[0]);
    return node.as<Reshaping>() != nullptr && batch && batch == outermost_batch(node.output());
  }

  static const Dim& source_of(const Node& node, const AxisLink& link) {
    return (*node.inputs[link.input]->facts.shape)[link.input_axis];
  }

  void follow_links(const Node& node) {
    for (const AxisLink& link : node.findings.axis_links) {
      const Dim& result = (*node.output()->facts.shape)[link.output_axis];
      const Dim& source = source_of(node, link);

      if (!is_polynomial(result) && !is_polynomial(source) &&
          (shows_in(result) || shows_in(source))) {
        add(result);
        add(source);
      }
    }
  }

  /// Whether the batch shows in its shape as one cut axis, or not at all.
  bool is_plain(const Value* value) const {
    const std::optional<std::size_t> axis = cut_axis(value);
    if (!axis) {
      return true;
    }

    const Dims& shape = *value->facts.shape;
    return batch_factor(shape[*axis]) &&
           std::ranges::count_if(shape, [&](const Dim& size) { return shows_in(size); }) == 1;
  }

  bool holds_batch_size(const Value* value) const {
    const std::optional<Contents>& contents = value->facts.contents;
    return contents &&
           std::ranges::any_of(*contents, [&](const Dim& size) { return shows_in(size); });
  }

  bool keeps_apart(const Node& node) const {
    if (node.as<Dimensions>() != nullptr) {
      return true;
    }
    if (node.op->operation->has_effect() || node.outputs.empty()) {
      return false;
    }

    const std::optional<std::size_t> axis = cut_axis(node.output());
    bool has_cut_input = false;

    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      const Value* input = node.inputs[index];
      if (input == nullptr) {
        continue;
      }
      if (holds_batch_size(input) && !(index == 1 && takes_target_shape(node) && axis)) {
        return false;
      }

      if (const std::optional<std::size_t> cut = cut_axis(input)) {
        const bool is_linked =
            axis && std::ranges::count(node.findings.axis_links, AxisLink{index, *cut, *axis}) > 0;
        if (!is_linked && !(index == 0 && reshapes_within_samples(node))) {
          return false;
        }
        has_cut_input = true;
      }
    }

    // Only an Expand makes the axis from nothing, since it is the same all along.
    const bool has_source = !axis || has_cut_input || node.op->type == "Expand";
    return has_source && links_are_sound(node, axis) && outputs_agree(node, axis);
  }

  /// An operand of a fixed size along the axis would have to be cut too, unless it is broadcast.
  bool links_are_sound(const Node& node, std::optional<std::size_t> axis) const {
    return std::ranges::all_of(node.findings.axis_links, [&](const AxisLink& link) {
      const Dim& source = source_of(node, link);
      const Dim& result = (*node.output()->facts.shape)[link.output_axis];
      return link.output_axis != axis || source == 1 || source == result ||
             (is_batch(source) && is_batch(result));
    });
  }

  /// Links speak of the first output. They hold for another only if it is laid out alike.
  bool outputs_agree(const Node& node, std::optional<std::size_t> axis) const {
    return std::ranges::all_of(node.outputs, [&](const Value* output) {
      const bool is_alike =
          cut_axis(output) == axis &&
          (!axis || output->facts.shape->size() == node.output()->facts.shape->size());
      return !output->is_used() || (is_alike && is_plain(output));
    });
  }

  const Graph& graph_;
  std::unordered_set<const Expression*> symbols_;
  bool is_complete_ = false;
};

/// The constants that a call reads whole. Of a table that it gathers from, it reads only a little.
std::int64_t weight_bytes(const Graph& graph) {
  std::unordered_set<const Value*> seen;
  std::int64_t bytes = 0;

  for (const Node& node : graph.nodes()) {
    for (const Value* input : node.inputs) {
      if (input != nullptr && input->is_constant() && node.op->type != "Gather" &&
          seen.insert(input).second) {
        const Tensor& elements = input->facts.elements;
        bytes += elements.element_count() * static_cast<std::int64_t>(size_of(elements.dtype()));
      }
    }
  }
  return bytes;
}

}  // namespace

std::optional<SliceRule> find_batch_axis(const Graph& graph) {
  const auto first = std::ranges::find_if(graph.inputs(), [](const NamedValue& input) {
    const std::optional<Dims>& shape = input.value->facts.shape;
    return shape && !shape->empty() && !(*shape)[0].is_number();
  });
  if (first == graph.inputs().end()) {
    return std::nullopt;
  }

  const Batch batch(graph, (*first->value->facts.shape)[0]);
  if (!batch.is_independent()) {
    return std::nullopt;
  }

  SliceRule rule{.shared_bytes = weight_bytes(graph)};
  for (const NamedValue& input : graph.inputs()) {
    rule.input_axes.push_back(batch.cut_axis(input.value));
  }
  for (const NamedValue& output : graph.outputs()) {
    rule.output_axes.push_back(batch.cut_axis(output.value).value());
  }
  return rule;
}

}  // namespace headrace
