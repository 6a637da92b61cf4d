#include "cpu/cell_arithmetic.h"

#include <cmath>

#include "cpu/tile_routines.h"

namespace headrace::cpu {
namespace {

TileRoutine routine_of(Function function) {
  return function_routine(function, DataType::float32);
}

void combine(TileRoutine routine, Extent extent, const ConstTile& left, const ConstTile& right,
             const Tile& result) {
  const std::array operands = {left, right};
  routine(extent, operands.data(), result);
}

float rare_activation(const Activation& activation, float x) {
  const auto [kind, alpha, beta] = activation;

  switch (kind) {
    case Activation::Kind::affine:
      return alpha * x + beta;
    case Activation::Kind::leaky_relu:
      return x < 0 ? alpha * x : x;
    case Activation::Kind::thresholded_relu:
      return x > alpha ? x : 0;
    case Activation::Kind::scaled_tanh:
      return alpha * std::tanh(beta * x);
    case Activation::Kind::hard_sigmoid:
      return std::clamp(alpha * x + beta, 0.0F, 1.0F);
    case Activation::Kind::elu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Activation::Kind::softsign:
      return x / (1 + std::abs(x));
    default:  // Softplus, in a form that cannot overflow.
      return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x)));
  }
}

}  // namespace

CellArithmetic::CellArithmetic()
    : add_(routine_of(Function::add)),
      subtract_(routine_of(Function::subtract)),
      multiply_(routine_of(Function::multiply)),
      minimum_(routine_of(Function::minimum)),
      maximum_(routine_of(Function::maximum)),
      activations_{routine_of(Function::sigmoid), routine_of(Function::tanh),
                   routine_of(Function::relu)} {}

void CellArithmetic::add(Extent extent, const ConstTile& left, const ConstTile& right,
                         const Tile& result) const {
  combine(add_, extent, left, right, result);
}

void CellArithmetic::subtract(Extent extent, const ConstTile& left, const ConstTile& right,
                              const Tile& result) const {
  combine(subtract_, extent, left, right, result);
}

void CellArithmetic::multiply(Extent extent, const ConstTile& left, const ConstTile& right,
                              const Tile& result) const {
  combine(multiply_, extent, left, right, result);
}

void CellArithmetic::clip(Extent extent, float limit, const Tile& values) const {
  if (std::isfinite(limit)) {
    combine(minimum_, extent, values, everywhere(limit), values);
    combine(maximum_, extent, values, everywhere(-limit), values);
  }
}

void CellArithmetic::activate(Extent extent, const Activation& activation, const ConstTile& input,
                              const Tile& result) const {
  if (const auto kind = static_cast<std::size_t>(activation.kind); kind < activations_.size()) {
    activations_[kind](extent, &input, result);
    return;
  }

  for (std::int64_t row = 0; row < extent.rows; ++row) {
    for (std::int64_t column = 0; column < extent.columns; ++column) {
      result.at<float>(row, column) = rare_activation(activation, input.at<float>(row, column));
    }
  }
}

}  // namespace headrace::cpu
