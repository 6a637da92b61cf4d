#include "base/elements.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

class TrueIndicesKernel {
 public:
  TrueIndicesKernel(const NoParameters& /*parameters*/, const Operands& operands)
      : shape_(operands.input(0).shape), count_(operands.output().shape[1]) {}

  void launch(const Launch& launch) const {
    const bool* input = launch.input<bool>(0);
    auto* column = launch.output<std::int64_t>();

    for_each_index(shape_, [&](const Shape& index) {
      if (*input++) {
        for (std::size_t axis = 0; axis < index.size(); ++axis) {
          column[static_cast<std::int64_t>(axis) * count_] = index[axis];
        }
        ++column;
      }
    });
  }

 private:
  Shape shape_;
  std::int64_t count_;
};

/// Inputs: a boolean tensor, and how many of its elements are true. With the count as an input, the
/// shape depends on data in the same way as a Reshape's can.
class TrueIndices final : public Operation {
 public:
  static constexpr std::string_view type_name = "TrueIndices";

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    rule.set_type(DataType::int64);
    rule.set_shape(
        {rule.input(0).shape ? Dim(std::ssize(rule.shape(0))) : Dim::unknown(), rule.scalar(1)});
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<TrueIndicesKernel>("true_indices", NoParameters(), {0});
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
