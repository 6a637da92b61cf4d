#include "ops/math/grouped_matmul.h"

#include <numeric>

#include "ops/host_operation.h"
#include "ops/math/matmul.h"
#include "ops/math/plain_matmul.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"
#include "primitives/grouped_matmul.h"

namespace headrace {
namespace {

/// Inputs: each row's group, and a vector with an element for each group. Output: where each row
/// goes.
class SortedPlaces final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "SortedPlaces";

  void infer(Inference& rule) const override {
    rule.set_facts({.dtype = DataType::int64, .shape = rule.shape(0)});
  }

 private:
  std::string_view kernel_name() const override { return "sort_by_group"; }

  std::size_t workspace_bytes(const Operands& operands) const override {
    return operands.input(1).element_count() * sizeof(std::int64_t);
  }

  /// A counting sort, which keeps the order within a group.
  void compute(const HostLaunch& launch) const override {
    const std::span groups = launch.input_elements<std::int64_t>(0);
    const std::span next(reinterpret_cast<std::int64_t*>(launch.workspace),
                         launch.input_layout(1).element_count());

    std::ranges::fill(next, 0);
    for (const std::int64_t group : groups) {
      if (group < 0 || group >= std::ssize(next)) {
        fail<InputError>("index {} is out of range for {} groups", group, next.size());
      }
      ++next[group];
    }

    std::exclusive_scan(next.begin(), next.end(), next.begin(), std::int64_t{0});
    std::ranges::transform(groups, launch.output<std::int64_t>(),
                           [&](std::int64_t group) { return next[group]++; });
  }
};

/// Inputs: the sorted rows, the groups' matrices, and each row's group.
class GroupedProduct final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "GroupedProduct";

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::float32, DataType::float64});
    rule.require_same_type(0, 1);
    rule.set_facts({.dtype = rule.dtype(0), .shape = Dims{rule.shape(0)[0], rule.shape(1)[2]}});
    rule.set_depth({rule.shape(0)[1]});
  }

  void convert(Conversion& node, Emitter& emit) const override {
    if (node.node().output()->facts.dtype == DataType::float64) {
      HostOperation::convert(node, emit);
      return;
    }

    const TensorHandle& matrices = node.input(1);
    const bool is_packed = packing_of(matrices, emit).holds_weights;
    node.set_output(emit.launch(
        grouped_matmul_primitive, {is_packed, emit.precision()},
        {emit.dense(node.input(0)), is_packed ? pack_matrices(emit, matrices) : matrices,
         emit.dense(node.input(2))},
        node.output_shape()));
  }

 private:
  std::string_view kernel_name() const override { return "grouped_matmul"; }

  /// For float64, which devices have no kernel for.
  void compute(const HostLaunch& launch) const override {
    const std::int64_t depth = launch.input_layout(1).shape[1];
    const std::int64_t columns = launch.input_layout(1).shape[2];
    const auto* left = launch.input<double>(0);
    auto* result = launch.output<double>();

    Pacer pacer;
    for (const std::int64_t group : launch.input_elements<std::int64_t>(2)) {
      multiply_row(left, launch.input<double>(1) + group * depth * columns, depth, columns, result,
                   pacer);
      left += depth;
      result += columns;
    }
  }
};

void expand_grouped_matmul(Expansion& node) {
  const Term input = expect_shape({node, node.input(0)}, "the input", {any_size, any_size});
  Term weights = expect_shape({node, node.input(1)}, "the weights", {any_size, any_size, any_size});
  if (node.definition().flag("transB")) {
    weights = permute_axes(weights, {0, 2, 1});
  }
  weights = expect_shape(weights, "the weights, as [G, K, N]",
                         {any_size, size_along(input, 1), any_size});

  const Term indices = expect_shape(Term(node, node.input(2)).to(DataType::int64), "group_indices",
                                    {size_along(input, 0), any_size});
  const RowsByGroup sorted(input, indices, size_along(weights, 0));
  Term result = sorted.by_choice(multiply_groups(sorted.rows(), sorted.groups(), weights));

  if (Value* given = node.optional_input(3)) {
    const Term bias =
        expect_shape({node, given}, "the bias", {size_along(weights, 0), size_along(weights, 2)});
    result = result + take_along(bias, 0, indices);
  }
  node.set_output(result);
}

}  // namespace

RowsByGroup::RowsByGroup(const Term& input, const Term& choices, const Term& group_count)
    : choices_(choices),
      places_(input.node(),
              input.node().apply(SortedPlaces(), {merge_axes(choices, 0), count_to(group_count)})),
      order_(places_.apply("ScatterElements", {places_, count_to(size_along(places_, 0))})),
      rows_(take_along(input, 0, order_ / size_along(choices, 1).at_least(1))),
      groups_(take_along(merge_axes(choices, 0), 0, order_)) {}

Term RowsByGroup::by_choice(const Term& results) const {
  Expansion& node = results.node();
  return take_along(results, 0, reshaped(node, places_, {sizes_of(node, choices_)}));
}

Term multiply_groups(const Term& rows, const Term& groups, const Term& matrices) {
  return {rows.node(), rows.node().apply(GroupedProduct(), {rows, matrices, groups})};
}

void register_grouped_matmul(Registrar& registrar) {
  registrar.add_expansion("GroupedMatMul", 29, &expand_grouped_matmul);
}

}  // namespace headrace
