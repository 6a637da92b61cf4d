#include "ops/registrar.h"

namespace headrace {
namespace {

class Transpose final : public Operation {
 public:
  explicit Transpose(const Definition& definition) : order_(definition.integers("perm")) {}

  void infer(Inference& rule) const override {
    rule.set_type(rule.dtype(0));
    if (!rule.has_ranks()) {
      if (order_) {
        rule.set_rank(order_->size());
      }
      return;
    }

    Dims shape;
    for (const std::int64_t axis : order(rule)) {
      rule.link_axis(0, axis, shape.size());
      shape.push_back(rule.shape(0)[axis]);
    }
    rule.set_shape(shape);
  }

  static void convert(Conversion& node, Emitter& emit) {
    const TensorHandle& input = node.input(0);
    const auto order = node.evaluate<&Transpose::order>("axis_order");
    node.set_view(input, emit.apply<&permuted>("transpose", input.layout, order));
  }

 private:
  PerAxis<std::int64_t> order(const Inference& rule) const {
    const std::size_t rank = rule.shape(0).size();
    if (order_) {
      require_rank(rule.shape(0), order_->size(), "the input");
      mark_axes(Dims(order_->begin(), order_->end()), rank);
    }

    PerAxis<std::int64_t> axes;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const std::size_t source = order_ ? resolve_axis((*order_)[axis], rank) : rank - 1 - axis;
      axes.push_back(static_cast<std::int64_t>(source));
    }
    return axes;
  }

  std::optional<Integers> order_;
};

}  // namespace

void register_transpose(Registrar& registrar) {
  registrar.add<Transpose>("Transpose", 1);
}

}  // namespace headrace
