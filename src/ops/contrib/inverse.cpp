#include <cmath>

#include "base/checkpoint.h"
#include "base/data_types.h"
#include "ops/host_operation.h"
#include "ops/microsoft.h"
#include "ops/pointwise/term.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// Gauss-Jordan elimination with partial pivoting. It turns `matrix` into the identity, and does
/// the same to `result`, which begins as that.
void invert(double* matrix, double* result, std::int64_t size, Pacer& pacer) {
  for (std::int64_t step = 0; step < size; ++step) {
    pacer.advance(2 * size * size);
    const auto leading = [&](std::int64_t row) { return matrix[row * size + step]; };

    std::int64_t pivot = step;
    for (std::int64_t row = step + 1; row < size; ++row) {
      pivot = std::abs(leading(row)) > std::abs(leading(pivot)) ? row : pivot;
    }
    const double divisor = leading(pivot);
    if (divisor == 0) {
      fail<InputError>("a matrix is singular");
    }

    for (double* side : {matrix, result}) {
      for (std::int64_t column = 0; column < size; ++column) {
        std::swap(side[step * size + column], side[pivot * size + column]);
        side[step * size + column] /= divisor;
      }
    }

    for (std::int64_t row = 0; row < size; ++row) {
      const double factor = leading(row);
      for (std::int64_t column = 0; row != step && column < size; ++column) {
        matrix[row * size + column] -= factor * matrix[step * size + column];
        result[row * size + column] -= factor * result[step * size + column];
      }
    }
  }
}

/// Of float64 matrices.
class Inverse final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "Inverse";

  void infer(Inference& rule) const override {
    rule.set_type(DataType::float64);
    if (rule.has_ranks()) {
      const Dims& shape = rule.shape(0);
      const std::size_t rows = resolve_axis(-2, shape.size());
      require_equal(shape[rows], shape.back(), "the numbers of rows and columns");
      rule.set_shape(shape);
    }
  }

 private:
  std::string_view kernel_name() const override { return "inverse"; }

  std::size_t workspace_bytes(const Operands& operands) const override {
    const Layout& input = operands.input(0);
    return std::min(input.element_count(), input.shape.back() * input.shape.back()) *
           sizeof(double);
  }

  void compute(const HostLaunch& launch) const override {
    const std::int64_t size = launch.input_layout(0).shape.back();
    const std::span results = launch.output_elements<double>();
    auto* matrix = reinterpret_cast<double*>(launch.workspace);
    std::ranges::fill(results, 0.0);

    Pacer pacer;
    for (std::int64_t first = 0; first < std::ssize(results); first += size * size) {
      std::copy_n(launch.input<double>(0) + first, size * size, matrix);
      for (std::int64_t row = 0; row < size; ++row) {
        results[first + row * size + row] = 1;
      }
      invert(matrix, &results[first], size, pacer);
    }
  }
};

void expand_inverse(Expansion& node) {
  const Term input(node, node.input(0));
  if (!is_floating(input.dtype())) {
    fail<ModelError>("it takes floats, but its input is {}", input.dtype());
  }
  node.set_output(
      Term(node, node.apply(Inverse(), {input.to(DataType::float64)})).to(input.dtype()));
}

}  // namespace

void register_inverse(Registrar& registrar) {
  registrar.in_domain(microsoft_domain).add_expansion("Inverse", 1, &expand_inverse);
}

}  // namespace headrace
