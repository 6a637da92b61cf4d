#include "ops/registrar.h"

namespace headrace {
namespace {

/// A view with an axis of stride 0 in front of each axis that is repeated.
Layout repeated(const Layout& input, const Integers& repeats) {
  Layout view{.dtype = input.dtype, .byte_offset = input.byte_offset};
  const auto add_axis = [&](std::int64_t size, std::int64_t stride) {
    if (size != 1) {
      view.shape.push_back(size);
      view.strides.push_back(stride);
    }
  };

  for (std::size_t axis = 0; axis < input.rank(); ++axis) {
    add_axis(repeats[axis], 0);
    add_axis(input.shape[axis], input.strides[axis]);
  }
  return view;
}

class Tile final : public Operation {
 public:
  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    rule.require_type(1, {DataType::int64, DataType::int32});
    rule.set_type(rule.dtype(0));
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape = rule.shape(0);
    const Contents repeats = rule.contents(1).value_or(Contents(shape.size(), Dim::unknown()));
    require_rank(shape, repeats.size(), "the input");

    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = shape[axis] * repeats[axis];
      if (repeats[axis] == 1) {
        rule.link_axis(0, axis, axis);
      }
    }
    rule.set_shape(shape);
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const TensorHandle& input = node.input(0);
    const auto layout = emit.apply<&repeated>("tile", input.layout, emit.integers(node.input(1)));
    node.set_output(emit.reshape(emit.view(input, layout), node.output_shape()));
  }
};

}  // namespace

void register_tile(Registrar& registrar) {
  registrar.add_exact<Tile>("Tile", 6);
}

}  // namespace headrace
