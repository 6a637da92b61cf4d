#include "base/elements.h"
#include "ops/host_operation.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// Inputs: a boolean tensor, and how many of its elements are true. With the count as an input, the
/// shape depends on data in the same way as a Reshape's can.
class TrueIndices final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "TrueIndices";

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    rule.set_type(DataType::int64);
    rule.set_shape(
        {rule.input(0).shape ? Dim(std::ssize(rule.shape(0))) : Dim::unknown(), rule.scalar(1)});
  }

 private:
  std::string_view kernel_name() const override { return "true_indices"; }

  void compute(const HostLaunch& launch) const override {
    const std::int64_t count = launch.output_layout().shape[1];
    const bool* input = launch.input<bool>(0);
    auto* column = launch.output<std::int64_t>();

    for_each_index(launch.input_layout(0).shape, [&](const Shape& index) {
      if (*input++) {
        for (std::int64_t axis = 0; axis < std::ssize(index); ++axis) {
          column[axis * count] = index[axis];
        }
        ++column;
      }
    });
  }
};

void expand_nonzero(Expansion& node) {
  Value* is_nonzero = cast(node, node.input(0), DataType::boolean);
  Value* count = node.apply("ReduceSum", {cast(node, is_nonzero, DataType::int64)});
  node.set_output(node.apply(TrueIndices(), {is_nonzero, count}));
}

}  // namespace

void register_nonzero(Registrar& registrar) {
  registrar.discontinuous().add_expansion("NonZero", 9, &expand_nonzero);
}

}  // namespace headrace
