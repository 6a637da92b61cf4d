#include <numeric>
#include <ranges>

#include "base/data_types.h"
#include "ops/quantized/look_up.h"
#include "ops/shape/axes.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/replacement.h"
#include "rewrite/matching/rewrites.h"
#include "rewrite/quantization/quantization.h"

namespace headrace {
namespace {

/// A value whose elements each follow from one byte of `source`.
struct Table {
  Value* source = nullptr;

  /// A constant, with the result for each of the 256 bytes.
  Value* entries = nullptr;
};

/// Runs each chain of functions that begins with a Dequantize of bytes on all bytes there are. So a
/// table has the very bits of the functions that it replaces.
class Tabulator {
 public:
  void visit(Graph& graph, Node& node, const Target& target) {
    // Functions of integers may fail on a byte that never comes.
    const auto* quantization = node.as<Quantization>();
    const auto* pointwise = node.as<Pointwise>();
    if (quantization != nullptr ? quantization->blocks().size > 0
                                : pointwise == nullptr || is_integer(node.output()->facts.dtype)) {
      return;
    }

    if (const auto value = QuantizedValue::of(node.output());
        value && value->has_bytes() && !tables_.contains(value->integers)) {
      tables_[value->integers] = {value->integers, graph.add_constant(all_bytes(value->dtype()))};
    }

    Replacement replacement(graph, node, target);
    if (const Table table = tabulate(replacement, node); table.source != nullptr) {
      tables_[node.output()] = table;
      if (size_of(node.output()->facts.dtype) == 1 && node.as<Quantize>() != nullptr) {
        replacements_.emplace_back(node.output(), table);
      }
    }
  }

  /// From the last, since replacing one may remove those before it.
  void finish(Graph& graph) {
    const Operator* look_up = graph.intern(LookUp());
    for (const auto& [value, table] : std::views::reverse(replacements_)) {
      if (Node* node = value->producer) {
        graph.redefine(*node, look_up, {table.source, table.entries});
      }
    }
  }

 private:
  static Tensor all_bytes(DataType dtype) {
    Tensor bytes = Tensor::empty(dtype, {256});
    auto* first = static_cast<std::uint8_t*>(bytes.data());
    std::iota(first, first + bytes.element_count(), 0);
    return bytes;
  }

  /// No table unless each input is a number, or has a table of the same source.
  Table tabulate(Replacement& replacement, const Node& node) const {
    Value* source = nullptr;
    std::vector<Value*> inputs = node.inputs;

    for (Value*& input : inputs) {
      const auto found = tables_.find(input);
      if (found != tables_.end() && (source == nullptr || source == found->second.source)) {
        source = found->second.source;
        input = found->second.entries;
      } else if (!input->is_constant() || input->facts.elements.element_count() != 1) {
        return {};
      }
    }

    // A number of a higher rank would add axes.
    if (source == nullptr || !same_shape(source, node.output())) {
      return {};
    }
    for (Value*& input : inputs) {
      if (input->facts.elements.element_count() == 1 && !input->facts.shape->empty()) {
        input = reshaped(replacement.term(input), {});
      }
    }
    return {source, replacement.apply(node.op, inputs)};
  }

  FlatMap<const Value*, Table> tables_;
  std::vector<std::pair<const Value*, Table>> replacements_;
};

}  // namespace

void use_tables(Graph& graph, const Target& target) {
  Tabulator tabulator;
  walk_forward(graph, [&](Graph& /*graph*/, Node& node) { tabulator.visit(graph, node, target); });
  tabulator.finish(graph);
}

}  // namespace headrace
