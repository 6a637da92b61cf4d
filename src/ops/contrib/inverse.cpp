#include "base/data_types.h"
#include "ops/host_operation.h"
#include "ops/math/elimination.h"
#include "ops/microsoft.h"
#include "ops/pointwise/term.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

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

  static std::int64_t matrices_in(const Layout& layout) {
    const std::int64_t size = layout.shape.back();
    return size == 0 ? 0 : layout.element_count() / size / size;
  }

  Scratch scratch(const Operands& operands) const override {
    return {Elimination::room_bytes(operands.input(0).shape.back()),
            matrices_in(operands.input(0))};
  }

  void compute(const HostLaunch& launch) const override {
    const std::int64_t size = launch.input_layout(0).shape.back();

    launch.threads.for_each(matrices_in(launch.input_layout(0)), work_of(size, size, size + 50) / 2,
                            [&](std::int64_t index, int slot) {
                              const std::int64_t offset = index * size * size;
                              Elimination(launch.input<double>(0) + offset, size,
                                          launch.scratch(slot))
                                  .invert(launch.output<double>() + offset);
                            });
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
