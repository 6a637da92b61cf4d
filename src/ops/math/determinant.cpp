#include <cmath>

#include "base/checkpoint.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// Gaussian elimination with partial pivoting, in float64.
class DeterminantKernel {
 public:
  DeterminantKernel(const NoParameters& /*parameters*/, const Operands& operands)
      : count_(operands.output().element_count()), size_(operands.input(0).shape.back()) {}

  std::size_t workspace_bytes() const { return size_ * size_ * sizeof(double); }

  void launch(const Launch& launch) const {
    auto* matrix = reinterpret_cast<double*>(launch.workspace);
    Pacer pacer;
    for (std::int64_t index = 0; index < count_; ++index) {
      std::copy_n(launch.input<double>(0) + index * size_ * size_, size_ * size_, matrix);
      launch.output<double>()[index] = eliminate(matrix, pacer);
    }
  }

 private:
  double eliminate(double* matrix, Pacer& pacer) const {
    const auto row = [&](std::int64_t index) { return matrix + index * size_; };
    double determinant = 1;

    for (std::int64_t step = 0; step < size_; ++step) {
      pacer.advance(size_ * size_);
      std::int64_t pivot = step;
      for (std::int64_t below = step + 1; below < size_; ++below) {
        pivot = std::abs(row(below)[step]) > std::abs(row(pivot)[step]) ? below : pivot;
      }
      if (pivot != step) {
        std::swap_ranges(row(step), row(step + 1), row(pivot));
        determinant = -determinant;
      }

      determinant *= row(step)[step];
      for (std::int64_t below = step + 1; below < size_ && row(step)[step] != 0; ++below) {
        const double factor = row(below)[step] / row(step)[step];
        for (std::int64_t column = step; column < size_; ++column) {
          row(below)[column] -= factor * row(step)[column];
        }
      }
    }
    return determinant;
  }

  std::int64_t count_;
  std::int64_t size_;
};

class Determinant final : public Operation {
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

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<DeterminantKernel>("determinant", NoParameters(), {0});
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
