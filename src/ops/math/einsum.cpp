#include <cctype>

#include "ops/registrar.h"
#include "ops/shape/sizes.h"

// Einsum becomes transposes, sums and matrix products, taken from left to right.

namespace headrace {
namespace {

/// One character per axis. The axes that "..." stands for get codes below those of the letters, the
/// last one 1, so that they line up at the end as in broadcasting.
using Labels = std::string;

struct Operand {
  Value* value = nullptr;
  Labels labels;
};

bool has(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

/// Those of `labels` that are in `others`, or that are not.
Labels filter(Labels labels, const Labels& others, bool keeps) {
  std::erase_if(labels, [&](char label) { return has(others, label) != keeps; });
  return labels;
}

Labels ellipsis_labels(std::size_t count) {
  Labels labels;
  for (; count > 0; --count) {
    labels += static_cast<char>(count);
  }
  return labels;
}

Labels parse_term(std::string term, std::size_t ellipsis_rank) {
  const std::size_t dots = term.find("...");
  if (dots != std::string::npos) {
    term.erase(dots, 3);
  }
  if (!std::ranges::all_of(term, [](unsigned char label) { return std::isalpha(label) != 0; })) {
    fail<ModelError>("its equation has a term that is not letters and one '...'");
  }
  return dots == std::string::npos ? term : term.insert(dots, ellipsis_labels(ellipsis_rank));
}

class Einsum {
 public:
  explicit Einsum(Expansion& node) : node_(node) {}

  Value* expand() {
    parse();

    Operand result = prepare(operands_.front(), labels_needed_after(0));
    for (std::size_t index = 1; index < operands_.size(); ++index) {
      const Labels needed = labels_needed_after(index);
      result = contract(result, prepare(operands_[index], needed + result.labels), needed);
    }
    return transpose(result, output_);
  }

 private:
  void parse() {
    auto equation = node_.definition().required<std::string>("equation");
    std::erase(equation, ' ');
    const std::size_t arrow = equation.find("->");
    const std::string inputs = equation.substr(0, arrow) + ",";
    require_equal(std::ranges::count(inputs, ','), std::ssize(node_.exact_inputs()),
                  "the numbers of terms and inputs");

    Labels all;
    std::size_t ellipsis_rank = 0;
    for (std::size_t start = 0; start < inputs.size(); start = inputs.find(',', start) + 1) {
      const std::string term = inputs.substr(start, inputs.find(',', start) - start);
      Value* value = node_.input(operands_.size());
      const std::size_t rank = rank_of_ellipsis(term, *value);

      operands_.push_back({value, parse_term(term, rank)});
      all += operands_.back().labels;
      ellipsis_rank = std::max(ellipsis_rank, rank);
    }

    if (arrow != std::string::npos) {
      output_ = parse_term(equation.substr(arrow + 2), ellipsis_rank);
    } else {
      output_ = ellipsis_labels(ellipsis_rank);
      for (char label = 'A'; label <= 'z'; ++label) {
        output_.append(std::ranges::count(all, label) == 1 ? 1 : 0, label);
      }
    }

    for (const char label : output_) {
      if (!has(all, label) || std::ranges::count(output_, label) > 1) {
        fail<ModelError>("its output's label '{}' is repeated, or is in no input", label);
      }
    }
  }

  static std::size_t rank_of_ellipsis(const std::string& term, const Value& value) {
    if (term.find("...") == std::string::npos) {
      return 0;
    }
    if (!value.facts.shape) {
      fail<UnsupportedError>("'...' for an input of unknown rank is not supported");
    }
    const std::size_t letters = term.size() - 3;
    return std::max(value.facts.shape->size(), letters) - letters;
  }

  Labels labels_needed_after(std::size_t index) const {
    Labels labels = output_;
    for (const Operand& later : std::span(operands_).subspan(index + 1)) {
      labels += later.labels;
    }
    return labels;
  }

  static Integers axes_of(const Operand& operand, const Labels& labels) {
    Integers axes;
    for (const char label : labels) {
      axes.push_back(static_cast<std::int64_t>(operand.labels.find(label)));
    }
    return axes;
  }

  Value* transpose(const Operand& operand, const Labels& order) {
    return node_.apply("Transpose", {operand.value}, {{"perm", axes_of(operand, order)}});
  }

  Value* sum(Value* value, const Integers& axes) {
    return node_.apply("ReduceSum", {value, node_.integers(axes)}, {{"keepdims", 0}});
  }

  /// Takes the diagonal for each repeated label, and sums over the labels that are not needed.
  Operand prepare(Operand operand, const Labels& needed) {
    for (std::int64_t axis = std::ssize(operand.labels) - 1; axis > 0; --axis) {
      const auto twin = static_cast<std::int64_t>(operand.labels.find(operand.labels[axis]));
      if (twin < axis) {
        const Term value(node_, operand.value);
        const Term is_diagonal = positions_along(node_, value, twin)
                                     .then(Function::equal, positions_along(node_, value, axis));
        operand.value = sum(select(is_diagonal, value, value.like(0)), {axis});
        operand.labels.erase(axis, 1);
      }
    }

    const Integers unneeded = axes_of(operand, filter(operand.labels, needed, false));
    return {unneeded.empty() ? operand.value : sum(operand.value, unneeded),
            filter(operand.labels, needed, true)};
  }

  Value* sizes(const Operand& operand, const Labels& labels) {
    return node_.apply("Gather",
                       {sizes_of(node_, operand.value), node_.integers(axes_of(operand, labels))});
  }

  Value* count(const Operand& operand, const Labels& labels) {
    Term total(node_, node_.integers({1}));
    for (const char label : labels) {
      total = total * sizes(operand, {label});
    }
    return total;
  }

  Value* as_matrices(const Operand& operand, const Labels& batch, const Labels& rows,
                     const Labels& columns) {
    return reshaped(node_, transpose(operand, batch + rows + columns),
                    {sizes(operand, batch), count(operand, rows), count(operand, columns)});
  }

  Operand contract(const Operand& left, const Operand& right, const Labels& needed) {
    const Labels shared = filter(left.labels, right.labels, true);
    const Labels batch = filter(shared, needed, true);
    const Labels depth = filter(shared, needed, false);
    const Labels rows = filter(left.labels, shared, false);
    const Labels columns = filter(right.labels, shared, false);

    Value* product = node_.apply("MatMul", {as_matrices(left, batch, rows, depth),
                                            as_matrices(right, batch, depth, columns)});
    return {reshaped(node_, product,
                     {sizes_of(node_, product, 0, -2), sizes(left, rows), sizes(right, columns)}),
            batch + rows + columns};
  }

  Expansion& node_;
  std::vector<Operand> operands_;
  Labels output_;
};

}  // namespace

void register_einsum(Registrar& registrar) {
  registrar.add_expansion("Einsum", 12,
                          [](Expansion& node) { node.set_output(Einsum(node).expand()); });
}

}  // namespace headrace
