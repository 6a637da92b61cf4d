#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

void expand_gelu(Expansion& node) {
  const bool is_exact = node.definition().choice("approximate", {"none", "tanh"}) == 0;
  node.set_output(apply(node, is_exact ? Function::gelu : Function::gelu_tanh, node.inputs()));
}

}  // namespace

void register_unary(Registrar& registrar) {
  registrar.add_expansion("Abs", 6, expand_to(Function::absolute));
  registrar.add_expansion("Acos", 7, expand_to(Function::inverse_cosine));
  registrar.add_expansion("Acosh", 9, expand_to(Function::inverse_cosh));
  registrar.add_expansion("Asin", 7, expand_to(Function::inverse_sine));
  registrar.add_expansion("Asinh", 9, expand_to(Function::inverse_sinh));
  registrar.add_expansion("Atan", 7, expand_to(Function::inverse_tangent));
  registrar.add_expansion("Atanh", 9, expand_to(Function::inverse_tanh));
  registrar.discontinuous().add_expansion("Ceil", 6, expand_to(Function::ceil));
  registrar.add_expansion("Cos", 7, expand_to(Function::cosine));
  registrar.add_expansion("Cosh", 9, expand_to(Function::cosh));
  registrar.add_expansion("Erf", 9, expand_to(Function::erf));
  registrar.add_expansion("Exp", 6, expand_to(Function::exponential));
  registrar.add_expansion("Expm1", 29, expand_to(Function::exponential_minus_one));
  registrar.discontinuous().add_expansion("Floor", 6, expand_to(Function::floor));
  registrar.add_expansion("Gelu", 20, &expand_gelu);
  registrar.add_expansion("Log", 6, expand_to(Function::logarithm));
  registrar.add_expansion("Log1p", 29, expand_to(Function::logarithm_of_one_plus));
  registrar.add_expansion("Neg", 6, expand_to(Function::negate));
  registrar.add_expansion("Reciprocal", 6, expand_to(Function::reciprocal));
  registrar.add_expansion("Relu", 6, expand_to(Function::relu));
  registrar.discontinuous().add_expansion("Round", 11, expand_to(Function::round));
  registrar.add_expansion("Sigmoid", 6, expand_to(Function::sigmoid));
  registrar.discontinuous().add_expansion("Sign", 9, expand_to(Function::sign));
  registrar.add_expansion("Sin", 7, expand_to(Function::sine));
  registrar.add_expansion("Sinh", 9, expand_to(Function::sinh));
  registrar.add_expansion("Sqrt", 6, expand_to(Function::square_root));
  registrar.add_expansion("Tan", 7, expand_to(Function::tangent));
  registrar.add_expansion("Tanh", 6, expand_to(Function::tanh));
}

}  // namespace headrace
