#include <cctype>
#include <numeric>

#include "base/splice.h"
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

/// Those of `labels` that are in `others`, or that are not.
Labels filter(Labels labels, const Labels& others, bool keeps) {
  std::erase_if(labels, [&](char label) { return others.contains(label) != keeps; });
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

bool has_ellipsis(const std::string& term) {
  return term.contains("...");
}

/// A view of the elements whose indices along two axes are equal. The later axis goes.
class Diagonal final : public Operation {
 public:
  static constexpr std::string_view type_name = "Diagonal";

  using Axes = std::array<std::int64_t, 2>;

  explicit Diagonal(const Axes& axes) : axes_(axes) {}

  auto identity() const { return std::tie(axes_); }

  void infer(Inference& rule) const override {
    rule.set_type(rule.dtype(0));
    rule.mark_view();
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape = rule.shape(0);
    const std::size_t dropped = resolve_axis(axes_[1], shape.size());
    shape[axes_[0]] =
        require_equal(shape[axes_[0]], shape[dropped], "the sizes of a repeated label");
    rule.set_shape(spliced(shape, dropped, 1, {}));
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const TensorHandle& input = node.input(0);
    node.set_view(input, emit.apply<&view_of>("diagonal", input.layout, emit.constant(axes_)));
  }

  static Layout view_of(Layout layout, const Axes& axes) {
    layout.strides[axes[0]] += layout.strides[axes[1]];
    layout.shape = spliced(layout.shape, axes[1], 1, {});
    layout.strides = spliced(layout.strides, axes[1], 1, {});
    return layout;
  }

 private:
  Axes axes_;
};

/// The axes that "..." stands for in one operand, whose rank may be open.
class Ellipsis {
 public:
  Ellipsis(Expansion& node, const std::string& term, Operand& operand)
      : node_(&node),
        operand_(&operand),
        before_(static_cast<std::int64_t>(term.find("..."))),
        after_(std::ssize(term) - before_ - 3) {}

  bool has_rank() const { return operand_->value->facts.shape.has_value(); }

  Value* sizes() const {
    return sizes_of(*node_, operand_->value, before_,
                    after_ == 0 ? std::int64_t{max_rank} : -after_);
  }

  /// Broadcasts those axes to `shape`, and makes them one of the size `count`.
  void merge(Value* shape, Value* count) const {
    Expansion& node = *node_;
    Value* leading = sizes_from(0, before_);
    Value* trailing = sizes_from(-after_, after_);

    Value* missing = sizes_of(node, shape) - sizes_of(node, sizes());
    Value* ones = node.apply("Expand", {node.integers({1}), missing});
    Value* aligned = reshaped(node, operand_->value, {leading, ones, sizes(), trailing});
    Value* whole = node.apply("Expand", {aligned, size_list(node, {leading, shape, trailing})});
    operand_->value = reshaped(node, whole, {leading, count, trailing});
  }

 private:
  /// Unlike a slice of the shape, this has a length that is known at load.
  Value* sizes_from(std::int64_t first, std::int64_t count) const {
    Integers axes(count);
    std::ranges::iota(axes, first);
    return node_->apply("Gather", {sizes_of(*node_, operand_->value), node_->integers(axes)});
  }

  Expansion* node_;
  Operand* operand_;

  /// The numbers of letters around it.
  std::int64_t before_;
  std::int64_t after_;
};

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

    Value* value = transpose(result, output_);
    const std::size_t place = output_.find(ellipsis_labels(1));
    if (merged_sizes_ == nullptr || place == Labels::npos) {
      return value;
    }

    const auto merged = static_cast<std::int64_t>(place);
    return reshaped(
        node_, value,
        {sizes_of(node_, value, 0, merged), merged_sizes_, sizes_of(node_, value, merged + 1)});
  }

 private:
  void parse() {
    auto equation = node_.definition().required<std::string>("equation");
    std::erase(equation, ' ');
    const std::size_t arrow = equation.find("->");
    const std::string inputs = equation.substr(0, arrow) + ",";
    require_equal(std::ranges::count(inputs, ','), std::ssize(node_.exact_inputs()),
                  "the numbers of terms and inputs");

    std::vector<std::string> terms;
    for (std::size_t start = 0; start < inputs.size(); start = inputs.find(',', start) + 1) {
      terms.push_back(inputs.substr(start, inputs.find(',', start) - start));
      operands_.push_back({node_.input(operands_.size()), {}});
    }
    merge_open_ellipses(terms);

    Labels all;
    std::size_t ellipsis_rank = 0;
    for (std::size_t index = 0; index < terms.size(); ++index) {
      Operand& operand = operands_[index];
      const std::size_t rank = rank_of_ellipsis(terms[index], *operand.value);

      operand.labels = parse_term(terms[index], rank);
      all += operand.labels;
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
      if (!all.contains(label) || std::ranges::count(output_, label) > 1) {
        fail<ModelError>("its output's label '{}' is repeated, or is in no input", label);
      }
    }
  }

  /// Labels cannot be given to axes whose number is open. If that holds for any "...", all are
  /// broadcast together and become one axis.
  void merge_open_ellipses(const std::vector<std::string>& terms) {
    std::vector<Ellipsis> ellipses;
    for (std::size_t index = 0; index < terms.size(); ++index) {
      if (has_ellipsis(terms[index])) {
        ellipses.emplace_back(node_, terms[index], operands_[index]);
      }
    }
    if (std::ranges::all_of(ellipses, &Ellipsis::has_rank)) {
      return;
    }

    Value* broadcast = node_.constant(make_scalar(DataType::boolean, 0));
    for (const Ellipsis& ellipsis : ellipses) {
      broadcast = node_.apply("Expand", {broadcast, ellipsis.sizes()});
    }

    merged_sizes_ = sizes_of(node_, broadcast);
    Value* count = insert_axes(Term(node_, broadcast).apply("Size"), {0});
    for (const Ellipsis& ellipsis : ellipses) {
      ellipsis.merge(merged_sizes_, count);
    }
  }

  std::size_t rank_of_ellipsis(const std::string& term, const Value& value) const {
    if (!has_ellipsis(term)) {
      return 0;
    }
    if (merged_sizes_ != nullptr) {
      return 1;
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
        operand.value = node_.apply(Diagonal({twin, axis}), {operand.value});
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

  static Dim size_of_label(const Operand& operand, char label) {
    const std::optional<Dims>& shape = operand.value->facts.shape;
    return shape && shape->size() == operand.labels.size() ? (*shape)[operand.labels.find(label)]
                                                           : Dim::unknown();
  }

  /// Repeats those of these axes that may have the size 1 where the other operand's do not. A
  /// product broadcasts its batch axes, but not the ones that it sums over.
  Operand repeated_like(Operand operand, const Operand& other, const Labels& labels) {
    for (const char label : labels) {
      const Dim size = size_of_label(operand, label);
      if (size != size_of_label(other, label) && !surely_differ(size, 1)) {
        const Integers ones(operand.labels.size() - operand.labels.find(label) - 1, 1);
        operand.value =
            repeat_to({node_, operand.value}, {sizes(other, {label}), node_.integers(ones)});
      }
    }
    return operand;
  }

  Operand contract(const Operand& left, const Operand& right, const Labels& needed) {
    const Labels shared = filter(left.labels, right.labels, true);
    const Labels batch = filter(shared, needed, true);
    const Labels depth = filter(shared, needed, false);
    const Labels rows = filter(left.labels, shared, false);
    const Labels columns = filter(right.labels, shared, false);

    // With nothing to sum, a stack of tiny matrices would take a hundred times as long.
    Value* product =
        node_.apply(depth.empty() ? "Mul" : "MatMul",
                    {as_matrices(repeated_like(left, right, depth), batch, rows, depth),
                     as_matrices(repeated_like(right, left, depth), batch, depth, columns)});
    return {reshaped(node_, product,
                     {sizes_of(node_, product, 0, -2), sizes(left, rows), sizes(right, columns)}),
            batch + rows + columns};
  }

  Expansion& node_;
  std::vector<Operand> operands_;
  Labels output_;

  /// The shape that "..." stands for, if it was made one axis.
  Value* merged_sizes_ = nullptr;
};

}  // namespace

void register_einsum(Registrar& registrar) {
  registrar.add_expansion("Einsum", 12,
                          [](Expansion& node) { node.set_output(Einsum(node).expand()); });
}

}  // namespace headrace
