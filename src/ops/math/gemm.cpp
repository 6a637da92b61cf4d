#include <cmath>

#include "base/data_types.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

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

Value* scaled(Expansion& node, Value* value, float factor) {
  const bool is_small_whole_number =
      factor == std::trunc(factor) && factor >= 0 && factor < 0x1p31F;
  if (is_integer(value->facts.dtype) && !is_small_whole_number) {
    fail<UnsupportedError>("the factor {} is not supported on integers", factor);
  }
  return factor == 1 ? value : apply(node, Function::multiply, {value, node.scalar(value, factor)});
}

void expand_gemm(Expansion& node) {
  const Term left(node, matrix(node, 0, "transA"));
  const Term right(node, matrix(node, 1, "transB"));
  Value* product = node.apply("MatMul", {left, right});
  Value* result = scaled(node, product, node.definition().number("alpha", 1));

  // As in BLAS, a zero factor means that the addend is not read, even if it holds NaN.
  const float beta = node.definition().number("beta", 1);
  if (Value* addend = node.optional_input(2); addend != nullptr && beta != 0) {
    result = apply(node, Function::add, {result, scaled(node, addend, beta)});
  }

  // The addend broadcasts to the product, and never the product to the addend.
  if (result->facts.shape != product->facts.shape) {
    result = expect_shape({node, result}, "the product plus C",
                          {size_along(left, 0), size_along(right, 1)});
  }
  node.set_output(result);
}

}  // namespace

void register_gemm(Registrar& registrar) {
  registrar.add_expansion("Gemm", 7, &expand_gemm);
}

}  // namespace headrace
