#include "ops/registrar.h"

namespace headrace {
namespace {

/// Without one, the axes are reversed.
using Permutation = std::optional<PerAxis<std::int64_t>>;

PerAxis<std::int64_t> resolve(const Permutation& permutation, std::size_t rank) {
  PerAxis<std::int64_t> order;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::size_t source =
        permutation ? resolve_axis((*permutation)[axis], rank) : rank - 1 - axis;
    order.push_back(static_cast<std::int64_t>(source));
  }
  return order;
}

Layout transposed(const Layout& input, const Permutation& permutation) {
  return permuted(input, resolve(permutation, input.rank()));
}

class Transpose final : public Operation {
 public:
  explicit Transpose(const Definition& definition) {
    if (const std::optional<Integers> axes = definition.integers("perm")) {
      mark_axes(Dims(axes->begin(), axes->end()), axes->size());
      permutation_.emplace(axes->begin(), axes->end());
    }
  }

  void infer(Inference& rule) const override {
    rule.set_type(rule.dtype(0));
    rule.mark_view();
    rule.mark_moved(0);
    if (!rule.has_ranks()) {
      if (permutation_) {
        rule.set_rank(permutation_->size());
      }
      return;
    }

    const Dims& input = rule.shape(0);
    if (permutation_) {
      require_rank(input, permutation_->size(), "the input");
    }

    Dims shape;
    for (const std::int64_t axis : resolve(permutation_, input.size())) {
      rule.link_axis(0, axis, shape.size());
      shape.push_back(input[axis]);
    }
    rule.set_shape(shape);
    rule.prove();
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const TensorHandle& input = node.input(0);
    node.set_view(input,
                  emit.apply<&transposed>("transpose", input.layout, emit.constant(permutation_)));
  }

 private:
  Permutation permutation_;
};

}  // namespace

void register_transpose(Registrar& registrar) {
  registrar.with_strings().add<Transpose>("Transpose", 1);
}

}  // namespace headrace
