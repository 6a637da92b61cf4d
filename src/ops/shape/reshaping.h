#pragma once

#include "lowering/emit/conversion.h"

namespace headrace {

/// An operator that gives its first input another shape, which its second input may describe.
class Reshaping : public Operation {
 public:
  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const final {
    rule.set_type(rule.dtype(0));
    rule.mark_view();
    rule.mark_moved(0);
    if (const std::optional<Dims> shape = infer_shape(rule)) {
      rule.set_shape(*shape);
      rule.prove(rule.has_ranks() && product(rule.shape(0)) == product(*shape));
      link_axes(rule, *shape);
    }
  }

  std::optional<Contents> infer_contents(const Inference& rule) const final {
    return rule.contents(0);
  }

  void convert(Conversion& node, Emitter& emit) const override {
    node.set_output(emit.reshape(node.input(0), node.output_shape()));
  }

 private:
  virtual std::optional<Dims> infer_shape(const Inference& rule) const = 0;

  /// An axis passes through as long as all before it do, leaving aside those of size 1. The first
  /// that does not is merged with later ones or split, so a share of it is still a share. After
  /// that one, the same holds from the end.
  static void link_axes(Inference& rule, const Dims& shape) {
    const Dims& input = rule.input(0).shape.value_or(Dims());

    for (std::size_t from = 0, to = 0; from < input.size() && to < shape.size();) {
      if (input[from] == shape[to]) {
        rule.link_axis(0, from++, to++);
      } else if (input[from] == 1) {
        ++from;
      } else if (shape[to] == 1) {
        ++to;
      } else {
        rule.link({0, from, to, AxisLink::Kind::regrouped});
        link_last_axes(rule, shape, from, to);
        break;
      }
    }
  }

  static void link_last_axes(Inference& rule, const Dims& shape, std::size_t regrouped_from,
                             std::size_t regrouped_to) {
    const Dims& input = rule.shape(0);

    for (std::size_t from = input.size() - 1, to = shape.size() - 1;
         from > regrouped_from && to > regrouped_to && input[from] == shape[to];) {
      rule.link_axis(0, from--, to--);
    }
  }
};

}  // namespace headrace
