#include "ops/registrar.h"

namespace headrace {
namespace {

Layout expanded(const Layout& input, const Layout& shape) {
  return broadcast_to(input, shape.shape);
}

/// Broadcasts its first input against the shape that its second holds, as a view.
class Expand final : public Operation {
 public:
  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    rule.require_type(1, {DataType::int64});
    rule.set_type(rule.dtype(0));
    rule.mark_view();

    const std::optional<Contents> target = rule.contents(1);
    if (rule.has_ranks() && target) {
      rule.set_shape(broadcast(rule.shape(0), Dims(target->begin(), target->end())));
      rule.link_broadcast_axes(0);
    }
  }

  std::optional<Contents> infer_contents(const Inference& rule) const override {
    const std::optional<Contents> input = rule.contents(0);
    if (!input || input->size() != 1) {
      return std::nullopt;
    }
    return Contents(product(*rule.output().shape).value(), input->front());
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const TensorHandle& input = node.input(0);
    node.set_view(input, emit.apply<&expanded>("expand", input.layout, node.output_shape()));
  }
};

}  // namespace

void register_expand(Registrar& registrar) {
  registrar.with_strings().add<Expand>("Expand", 8);
}

}  // namespace headrace
