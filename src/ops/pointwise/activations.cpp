#include <cmath>

#include "base/data_types.h"
#include "ops/pointwise/term.h"
#include "ops/registrar.h"

// Where an activation has two branches, it is written as a sum of two terms of which one is zero.
// That keeps NaN, and is faster than comparing and selecting.

namespace headrace {
namespace {

Term relu(const Term& x) {
  return x.then(Function::relu);
}

Term leaky_relu(const Term& x, const Definition& definition) {
  const float slope = definition.number("alpha", 0.01F);
  return slope > 0 && slope <= 1 ? x.then(Function::maximum, x * slope)
                                 : relu(x) + x.at_most(0) * slope;
}

Term exponential_linear(const Term& x, float depth) {
  // An infinite depth times the zero of the positive side would be NaN.
  if (std::isinf(depth)) {
    return select(x < 0, x.like(-depth), x);
  }
  return relu(x) + x.at_most(0).then(Function::exponential_minus_one).scaled(depth);
}

Term elu(const Term& x, const Definition& definition) {
  return exponential_linear(x, definition.number("alpha", 1));
}

Term selu(const Term& x, const Definition& definition) {
  return exponential_linear(x, definition.number("alpha", 1.67326319F)) *
         definition.number("gamma", 1.05070102F);
}

Term celu(const Term& x, const Definition& definition) {
  const float depth = definition.number("alpha", 1);
  return relu(x) + (x.at_most(0) / depth).then(Function::exponential_minus_one).scaled(depth);
}

Term ramp(const Term& x, double slope, double middle) {
  return relu(x * slope + middle).at_most(1);
}

Term hard_sigmoid(const Term& x, const Definition& definition) {
  return ramp(x, definition.number("alpha", 0.2F), definition.number("beta", 0.5F));
}

Term hard_swish(const Term& x, const Definition& /*definition*/) {
  return x * ramp(x, 1.0 / 6, 0.5);
}

Term softplus(const Term& x, const Definition& /*definition*/) {
  const Term odds = x.then(Function::absolute).then(Function::negate).then(Function::exponential);
  return relu(x) + odds.then(Function::logarithm_of_one_plus);
}

Term softsign(const Term& x, const Definition& /*definition*/) {
  return x / (x.then(Function::absolute) + 1);
}

Term mish(const Term& x, const Definition& definition) {
  return x * softplus(x, definition).then(Function::tanh);
}

Term swish(const Term& x, const Definition& definition) {
  return x * x.scaled(definition.number("alpha", 1)).then(Function::sigmoid);
}

Term thresholded_relu(const Term& x, const Definition& definition) {
  return select(x.like(definition.number("alpha", 1)) < x, x, x.like(0));
}

template <Term (*Formula)(const Term&, const Definition&)>
void expand_activation(Expansion& node) {
  const Term x(node, node.input(0));
  if (!is_floating(x.dtype())) {
    fail<ModelError>("input 0 must hold floats, but holds {}", x.dtype());
  }
  node.set_output(Formula(x, node.definition()));
}

void expand_parametric_relu(Expansion& node) {
  const Term x(node, node.input(0));
  node.set_output(relu(x) + x.at_most(0) * node.input(1));
}

/// Integers are compared with a threshold, and moved by a bias, that may have fractions.
void expand_shrink(Expansion& node) {
  const Term input(node, node.input(0));
  const Term x = is_integer(input.dtype()) ? input.to(DataType::float64) : input;
  const float threshold = node.definition().number("lambd", 0.5F);
  const float bias = node.definition().number("bias", 0);

  const Term upper = select(x.like(threshold) < x, x - bias, x.like(0));
  node.set_output(select(x < -threshold, x + bias, upper).to(input.dtype()));
}

}  // namespace

void register_activations(Registrar& registrar) {
  registrar.add_expansion("Celu", 12, &expand_activation<celu>);
  registrar.add_expansion("Elu", 6, &expand_activation<elu>);
  registrar.add_expansion("HardSigmoid", 6, &expand_activation<hard_sigmoid>);
  registrar.add_expansion("HardSwish", 14, &expand_activation<hard_swish>);
  registrar.add_expansion("LeakyRelu", 6, &expand_activation<leaky_relu>);
  registrar.add_expansion("Mish", 18, &expand_activation<mish>);
  registrar.add_expansion("PRelu", 7, &expand_parametric_relu);
  registrar.add_expansion("Selu", 6, &expand_activation<selu>);
  registrar.discontinuous().add_expansion("Shrink", 9, &expand_shrink);
  registrar.add_expansion("Softplus", 1, &expand_activation<softplus>);
  registrar.add_expansion("Softsign", 1, &expand_activation<softsign>);
  registrar.add_expansion("Swish", 24, &expand_activation<swish>);
  registrar.discontinuous().add_expansion("ThresholdedRelu", 1,
                                          &expand_activation<thresholded_relu>);
}

}  // namespace headrace
