#include "ops/math/gemm.h"

#include <cmath>
#include <numeric>

#include "base/data_types.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"

namespace headrace {
namespace {

/// The permutation also makes the rule insist on a matrix.
Value* matrix(Expansion& node, std::size_t index, std::string_view transpose_attribute) {
  Value* value = node.input(index);
  const bool is_transposed = node.definition().flag(transpose_attribute);

  if (!is_transposed && value->facts.shape && value->facts.shape->size() == 2) {
    return value;
  }
  return node.apply("Transpose", {value},
                    {{"perm", is_transposed ? Integers{1, 0} : Integers{0, 1}}});
}

/// From opset 29, A may have any rank but 0.
Value* left_operand(Expansion& node) {
  if (node.definition().opset < 29) {
    return matrix(node, 0, "transA");
  }

  const Term left(node, node.input(0));
  return node.definition().flag("transA") ? transposed_matrices(left) : left;
}

/// The addend broadcasts to the product, and never the product to the addend.
Value* in_shape_of_product(const Term& sum, const Term& left, const Term& right) {
  Expansion& node = sum.node();
  if (!left.facts().shape) {
    return reshaped(node, sum, {sizes_of(node, left, 0, -1), size_along(right, 1)});
  }

  std::vector<AxisSize> sizes;
  while (sizes.size() + 1 < left.facts().shape->size()) {
    sizes.emplace_back(size_along(left, std::ssize(sizes)));
  }
  sizes.emplace_back(size_along(right, 1));
  return expect_shape(sum, "the product plus C", sizes);
}

bool is_small_whole_number(float factor) {
  return factor == std::trunc(factor) && std::abs(factor) < 0x1p31F;
}

/// A whole factor wraps in an integer type, as the product does.
Term scaled(const Term& term, float factor) {
  if (factor == 1 || !is_integer(term.dtype())) {
    return term.scaled(factor);
  }
  return term * Term(term.node(), term.node().constant(make_scalar(DataType::int64, factor)))
                    .to(term.dtype());
}

void expand_gemm(Expansion& node) {
  const Term left(node, left_operand(node));
  const Term right(node, matrix(node, 1, "transB"));
  Value* product = node.apply("MatMul", {left, right});
  const DataType dtype = product->facts.dtype;

  // As in BLAS, a zero factor means that the addend is not read, even if it holds NaN.
  const float alpha = node.definition().number("alpha", 1);
  const float beta = node.definition().number("beta", 1);
  Value* addend = beta == 0 ? nullptr : node.optional_input(2);

  // Fractions of integers are added in float64, and the sum is truncated.
  const bool needs_floats =
      is_integer(dtype) &&
      !(is_small_whole_number(alpha) && (addend == nullptr || is_small_whole_number(beta)));
  const auto operand = [&](Value* value) {
    return needs_floats ? Term(node, value).to(DataType::float64) : Term(node, value);
  };

  Term sum = scaled(operand(product), alpha);
  if (addend != nullptr) {
    sum = sum + scaled(operand(addend), beta);
  }

  Value* result = sum.to(dtype);
  if (!product->facts.shape || result->facts.shape != product->facts.shape) {
    result = in_shape_of_product({node, result}, left, right);
  }
  node.set_output(result);
}

}  // namespace

Term transposed_matrices(const Term& matrices) {
  if (const std::optional<Dims>& shape = matrices.facts().shape) {
    Integers order(shape->size());
    if (order.size() < 2) {
      return matrices;
    }
    std::ranges::iota(order, 0);
    std::swap(order[order.size() - 2], order.back());
    return permute_axes(matrices, order);
  }

  // The lists for the stack and the rows may be empty, and then count as 1.
  Expansion& node = matrices.node();
  Value* stack = sizes_of(node, matrices, 0, -2);
  Value* rows = sizes_of(node, matrices, -2, -1);
  Value* columns = size_along(matrices, -1);
  const auto count = [&](Value* sizes) { return node.apply("ReduceProd", {sizes}); };

  const Term flat = reshaped(node, matrices, {count(stack), count(rows), columns});
  return reshaped(node, permute_axes(flat, {0, 2, 1}), {stack, columns, rows});
}

void register_gemm(Registrar& registrar) {
  registrar.add_expansion("Gemm", 7, &expand_gemm);
}

}  // namespace headrace
