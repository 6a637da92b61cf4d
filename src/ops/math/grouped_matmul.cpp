#include <utility>

#include "base/checkpoint.h"
#include "ops/math/matmul.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"
#include "primitives/grouped_matmul.h"

// The rows are sorted by group, so that each group's are one matrix and its weights are read once.

namespace headrace {
namespace {

/// A counting sort, which keeps the order within a group.
class SortedPlacesKernel {
 public:
  SortedPlacesKernel(const std::int64_t& group_count, const Operands& operands)
      : group_count_(group_count), row_count_(operands.output().element_count()) {}

  std::size_t workspace_bytes() const { return group_count_ * sizeof(std::int64_t); }

  void launch(const Launch& launch) const {
    const std::span groups(launch.input<std::int64_t>(0), row_count_);
    const std::span next(reinterpret_cast<std::int64_t*>(launch.workspace), group_count_);

    std::ranges::fill(next, 0);
    for (const std::int64_t group : groups) {
      if (group < 0 || group >= group_count_) {
        fail<InputError>("index {} is out of range for {} groups", group, group_count_);
      }
      ++next[group];
    }

    std::int64_t start = 0;
    for (std::int64_t& count : next) {
      start += std::exchange(count, start);
    }

    auto* places = launch.output<std::int64_t>();
    for (const std::int64_t group : groups) {
      *places++ = next[group]++;
    }
  }

 private:
  std::int64_t group_count_;
  std::int64_t row_count_;
};

/// Inputs: each row's group, and the number of groups. Output: where each row goes.
class SortedPlaces final : public Operation {
 public:
  static constexpr std::string_view type_name = "SortedPlaces";

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    rule.set_facts({.dtype = DataType::int64, .shape = rule.shape(0)});
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<SortedPlacesKernel>(
        "sort_by_group", node.evaluate<&SortedPlaces::group_count>("group_count"), {0});
  }

 private:
  std::int64_t group_count(const Inference& rule) const { return rule.scalar(1).value(); }
};

/// For float64, on dense operands.
class PlainGroupedKernel {
 public:
  PlainGroupedKernel(const NoParameters& /*parameters*/, const Operands& operands)
      : rows_(operands.output().shape[0]),
        depth_(operands.input(0).shape[1]),
        columns_(operands.output().shape[1]) {}

  void launch(const Launch& launch) const {
    Pacer pacer;
    for (std::int64_t row = 0; row < rows_; ++row) {
      const double* left = launch.input<double>(0) + row * depth_;
      const double* right =
          launch.input<double>(1) + launch.input<std::int64_t>(2)[row] * depth_ * columns_;
      double* result = launch.output<double>() + row * columns_;
      std::fill_n(result, columns_, 0.0);

      for (std::int64_t step = 0; step < depth_; ++step, right += columns_) {
        pacer.advance(columns_);
        for (std::int64_t column = 0; column < columns_; ++column) {
          result[column] += left[step] * right[column];
        }
      }
    }
  }

 private:
  std::int64_t rows_;
  std::int64_t depth_;
  std::int64_t columns_;
};

/// Inputs: the sorted rows, the groups' matrices, and each row's group.
class GroupedProduct final : public Operation {
 public:
  static constexpr std::string_view type_name = "GroupedProduct";

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::float32, DataType::float64});
    rule.require_same_type(0, 1);
    rule.set_facts({.dtype = rule.dtype(0), .shape = Dims{rule.shape(0)[0], rule.shape(1)[2]}});
    rule.set_depth({rule.shape(0)[1]});
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const TensorHandle rows = emit.dense(node.input(0));
    const TensorHandle groups = emit.dense(node.input(2));

    if (node.node().output()->facts.dtype == DataType::float64) {
      node.launch_on_host<PlainGroupedKernel>("grouped_matmul", NoParameters(), {0, 1, 2});
    } else {
      const TensorHandle& matrices = node.input(1);
      const bool is_packed = packing_of(matrices, emit).holds_weights;
      node.set_output(
          emit.launch(grouped_matmul_primitive, {is_packed, emit.precision()},
                      {rows, is_packed ? pack_matrices(emit, matrices) : matrices, groups},
                      node.output_shape()));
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
  const Term groups = merge_axes(indices, 0);
  const Term places(node, node.apply(SortedPlaces(), {groups, size_along(weights, 0)}));
  const Term order(
      node, node.apply("ScatterElements", {places, places, count_to(size_along(places, 0))}));

  const Term rows = take_along(input, 0, order / size_along(indices, 1).at_least(1));
  const Term sorted(node,
                    node.apply(GroupedProduct(), {rows, weights, take_along(groups, 0, order)}));
  Term result = take_along(sorted, 0, reshaped(node, places, {sizes_of(node, indices)}));

  if (Value* given = node.optional_input(3)) {
    const Term bias =
        expect_shape({node, given}, "the bias", {size_along(weights, 0), size_along(weights, 2)});
    result = result + take_along(bias, 0, indices);
  }
  node.set_output(result);
}

}  // namespace

void register_grouped_matmul(Registrar& registrar) {
  registrar.add_expansion("GroupedMatMul", 29, &expand_grouped_matmul);
}

}  // namespace headrace
