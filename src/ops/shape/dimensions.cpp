#include "ops/shape/dimensions.h"

#include "lowering/emit/conversion.h"

namespace headrace {

Dimensions::Dimensions(const Facts& facts, std::vector<Value*>& inputs) : dtype_(facts.dtype) {
  std::ranges::copy(to_shape(facts.shape.value()), std::back_inserter(shape_));
  for (const Dim& element : facts.contents.value()) {
    write(element, inputs);
  }
}

void Dimensions::write(const Dim& dim, std::vector<Value*>& inputs) {
  if (dim.is_number()) {
    tokens_.push_back({Token::Kind::number, dim.value()});
    return;
  }

  const Expression& expression = dim.expression();
  if (expression.kind == Expression::Kind::symbol) {
    const std::int64_t input = std::ranges::find(inputs, expression.value) - inputs.begin();
    if (input == std::ssize(inputs)) {
      inputs.push_back(expression.value);
    }
    tokens_.push_back({Token::Kind::size, input, expression.axis});
    return;
  }

  if (expression.kind == Expression::Kind::polynomial) {
    write(0, inputs);
    for (const auto& [factors, coefficient] : expression.terms) {
      write(coefficient, inputs);
      for (const Dim& factor : factors) {
        write(factor, inputs);
        tokens_.push_back({Token::Kind::multiply});
      }
      tokens_.push_back({Token::Kind::add});
    }
    return;
  }

  const bool is_quotient = expression.kind == Expression::Kind::quotient;
  write(expression.operands.front(), inputs);
  for (const Dim& operand : std::span(expression.operands).subspan(1)) {
    write(operand, inputs);
    tokens_.push_back({is_quotient ? Token::Kind::divide : Token::Kind::broadcast});
  }
}

void Dimensions::infer(Inference& rule) const {
  rule.set_type(dtype_);
  rule.set_shape({shape_.begin(), shape_.end()});
  rule.prove();
}

std::optional<Contents> Dimensions::infer_contents(const Inference& rule) const {
  constexpr std::array<Dim (*)(const Dim&, const Dim&), 4> operators = {&operator+, &operator*,
                                                                        &floor_divide, &broadcast};
  Contents stack;
  for (const Token& token : tokens_) {
    if (token.kind == Token::Kind::number) {
      stack.emplace_back(token.number);
    } else if (token.kind == Token::Kind::size) {
      stack.push_back(rule.shape(token.number)[token.axis]);
    } else {
      const Dim right = stack.back();
      stack.pop_back();
      stack.back() = operators[static_cast<std::size_t>(token.kind)](stack.back(), right);
    }
  }
  return stack;
}

Integers ShapeQuery::elements(const Inference& rule) const {
  return to_integers(infer_contents(rule).value());
}

void ShapeQuery::convert(Conversion& node, Emitter& emit) const {
  node.set_output(
      emit.from_integers(node.evaluate<&ShapeQuery::elements>("dimensions"), node.output_shape()));
}

}  // namespace headrace
