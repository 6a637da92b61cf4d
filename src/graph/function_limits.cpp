#include "graph/function_limits.h"

#include <optional>
#include <unordered_map>

#include "base/errors.h"
#include "base/memory_budget.h"

namespace headrace {
namespace {

/// Of names and attributes, which each call copies. Tensors are shared.
constexpr double max_expanded_bytes = 1 << 30;

/// What a string or a map's entry takes, beside its text.
constexpr double entry_bytes = 48;

/// Doubles, since they cannot overflow.
struct Size {
  double nodes = 0;
  double bytes = 0;

  /// Names of values, and attributes that take their value from a call. A call may replace each
  /// with any other.
  double names = 0;
  double references = 0;

  /// Of calls and subgraphs together.
  std::size_t depth = 0;

  void add(const Size& other) {
    nodes += other.nodes;
    bytes += other.bytes;
    names += other.names;
    references += other.references;
    depth = std::max(depth, other.depth);
  }
};

template <class T>
double bytes_of(const T& /*value*/) {
  return sizeof(T);
}

double bytes_of(const std::string& text) {
  return entry_bytes + static_cast<double>(text.size());
}

double bytes_of(const Dimension& dimension) {
  const auto* name = std::get_if<std::string>(&dimension);
  return name == nullptr ? entry_bytes : bytes_of(*name);
}

template <class T>
double bytes_of(const std::vector<T>& items) {
  double bytes = 0;
  for (const T& item : items) {
    bytes += bytes_of(item);
  }
  return bytes;
}

void require_depth(std::size_t depth) {
  if (depth > max_graph_depth) {
    fail<UnsupportedError>("functions and graphs nested more than {} deep are not supported",
                           max_graph_depth);
  }
}

class Measurer {
 public:
  explicit Measurer(const FindFunction& find_function) : find_function_(find_function) {}

  /// Of any attribute that was met.
  double largest_attribute() const { return largest_attribute_; }

  double longest_name() const { return longest_name_; }

  /// `depth` is how far down the graph lies.
  Size measure(const GraphSource& graph, std::size_t depth) {
    require_depth(depth);

    Size size;
    for (const auto* values : {&graph.inputs, &graph.outputs, &graph.annotations}) {
      for (const ValueInfo& value : *values) {
        count_name(value.name, size);
        size.bytes += sizeof(value) + (value.shape ? bytes_of(*value.shape) : 0);
      }
    }
    for (const auto& constant : graph.constants) {
      count_name(constant.first, size);
      size.bytes += sizeof(constant);
    }
    for (const NodeSource& node : graph.nodes) {
      size.add(measure(node, depth));
    }
    return size;
  }

 private:
  void count_name(const std::string& name, Size& size) {
    longest_name_ = std::max(longest_name_, bytes_of(name));
    ++size.names;
  }

  double measure(const Attributes& attributes) {
    double total = 0;
    for (const auto& [name, attribute] : attributes) {
      const double bytes = std::visit([](const auto& value) { return bytes_of(value); }, attribute);
      largest_attribute_ = std::max(largest_attribute_, bytes);
      total += bytes_of(name) + bytes;
    }
    return total;
  }

  Size measure(const NodeSource& node, std::size_t depth) {
    Size size{.nodes = 1,
              .bytes = bytes_of(node.name) + bytes_of(node.type) + bytes_of(node.domain) +
                       bytes_of(node.overload) + measure(node.attributes),
              .references = static_cast<double>(node.attribute_references.size())};

    for (const auto* names : {&node.inputs, &node.outputs}) {
      for (const std::string& name : *names) {
        count_name(name, size);
      }
    }
    for (const auto& [name, parameter] : node.attribute_references) {
      size.bytes += bytes_of(name) + bytes_of(parameter);
    }
    for (const GraphSource& subgraph : node.subgraphs) {
      size.add(measure(subgraph, depth + 1));
    }

    const FunctionSource* function = find_function_(node);
    if (function != nullptr) {
      size.add(measure(*function, node.type, depth + 1));
      size.nodes += static_cast<double>(node.outputs.size());

      // It goes in front of the function's own names.
      longest_name_ = std::max(longest_name_, bytes_of(node.type));
    }

    size.depth += function != nullptr || !node.subgraphs.empty() ? 1 : 0;
    require_depth(depth + size.depth);
    return size;
  }

  Size measure(const FunctionSource& function, const std::string& name, std::size_t depth) {
    const auto [entry, is_new] = functions_.try_emplace(&function);
    std::optional<Size>& size = entry->second;

    if (is_new) {
      measure(function.default_attributes);
      size = measure(function.body, depth);
    }
    if (!size) {
      fail<ModelError>("the function '{}' calls itself", name);
    }
    return *size;
  }

  const FindFunction& find_function_;

  /// Empty while a function is being measured.
  std::unordered_map<const FunctionSource*, std::optional<Size>> functions_;

  double largest_attribute_ = 0;
  double longest_name_ = 0;
};

}  // namespace

void check_function_limits(const ModelSource& model, const FindFunction& find_function) {
  Measurer measurer(find_function);
  const Size size = measurer.measure(model.graph, 0);

  if (size.nodes > max_nodes) {
    fail<UnsupportedError>("functions that expand to more than {} nodes are not supported",
                           max_nodes);
  }

  const double bytes = size.bytes + size.references * measurer.largest_attribute() +
                       size.names * measurer.longest_name();
  if (bytes > max_expanded_bytes) {
    fail<UnsupportedError>(
        "functions that expand to more than {:.0f} bytes of names and attributes are not supported",
        max_expanded_bytes);
  }

  MemoryBudget::require_room(static_cast<std::int64_t>(size.nodes * sizeof(NodeSource) + bytes), 1);
}

}  // namespace headrace
