#include <cmath>
#include <utility>

#include "base/checkpoint.h"
#include "ops/host_operation.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// Gaussian elimination with partial pivoting.
double eliminate(double* matrix, std::int64_t size, Pacer& pacer) {
  const auto row = [&](std::int64_t index) { return matrix + index * size; };
  double determinant = 1;

  for (std::int64_t step = 0; step < size; ++step) {
    pacer.advance(size * size);
    std::int64_t pivot = step;
    for (std::int64_t below = step + 1; below < size; ++below) {
      pivot = std::abs(row(below)[step]) > std::abs(row(pivot)[step]) ? below : pivot;
    }
    if (pivot != step) {
      std::swap_ranges(row(step), row(step + 1), row(pivot));
      determinant = -determinant;
    }

    determinant *= row(step)[step];
    for (std::int64_t below = step + 1; below < size && row(step)[step] != 0; ++below) {
      const double factor = row(below)[step] / row(step)[step];
      for (std::int64_t column = step; column < size; ++column) {
        row(below)[column] -= factor * row(step)[column];
      }
    }
  }
  return determinant;
}

class Determinant final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "Determinant";

  void infer(Inference& rule) const override {
    rule.set_type(DataType::float64);
    if (!rule.has_ranks()) {
      return;
    }

    const Dims& shape = rule.shape(0);
    const std::size_t rows = resolve_axis(-2, shape.size());
    require_equal(shape[rows], shape.back(), "the numbers of rows and columns");
    rule.set_shape(axes_of(shape, 0, rows));
  }

 private:
  std::string_view kernel_name() const override { return "determinant"; }

  std::size_t workspace_bytes(const Operands& operands) const override {
    return operands.input(0).shape.back() * operands.input(0).shape.back() * sizeof(double);
  }

  void compute(const HostLaunch& launch) const override {
    const std::int64_t size = launch.input_layout(0).shape.back();
    const auto* input = launch.input<double>(0);
    auto* matrix = reinterpret_cast<double*>(launch.workspace);

    Pacer pacer;
    for (double& determinant : launch.output_elements<double>()) {
      std::copy_n(std::exchange(input, input + size * size), size * size, matrix);
      determinant = eliminate(matrix, size, pacer);
    }
  }
};

void expand_determinant(Expansion& node) {
  Value* input = node.input(0);
  Value* result = node.apply(Determinant(), {cast(node, input, DataType::float64)});
  node.set_output(cast(node, result, input->facts.dtype));
}

}  // namespace

void register_determinant(Registrar& registrar) {
  registrar.add_expansion("Det", 11, &expand_determinant);
}

}  // namespace headrace
