#include "ops/host_operation.h"
#include "ops/math/elimination.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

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

  Scratch scratch(const Operands& operands) const override {
    return {Elimination::room_bytes(operands.input(0).shape.back()),
            operands.output().element_count()};
  }

  void compute(const HostLaunch& launch) const override {
    const std::int64_t size = launch.input_layout(0).shape.back();
    const std::span results = launch.output_elements<double>();

    launch.threads.for_each(std::ssize(results), work_of(size, size, size + 100) / 8,
                            [&](std::int64_t index, int slot) {
                              const double* matrix = launch.input<double>(0) + index * size * size;
                              results[index] =
                                  Elimination(matrix, size, launch.scratch(slot)).determinant();
                            });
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
