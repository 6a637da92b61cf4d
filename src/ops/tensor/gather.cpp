#include "ops/registrar.h"
#include "primitives/movement.h"

namespace headrace {
namespace {

class Gather final : public Operation {
 public:
  explicit Gather(const Definition& definition) : axis_(definition.integer("axis", 0)) {}

  void infer(Inference& rule) const override {
    rule.require_type(1, {DataType::int32, DataType::int64});
    rule.set_type(rule.dtype(0));
    rule.mark_moved(0);
    if (!rule.has_ranks()) {
      return;
    }

    const std::size_t gathered = resolve_axis(axis_, rule.shape(0).size());
    Dims shape;
    const auto pass = [&](std::size_t input, std::size_t first, std::size_t last) {
      for (std::size_t axis = first; axis < last; ++axis) {
        rule.link_axis(input, axis, shape.size());
        shape.push_back(rule.shape(input)[axis]);
      }
    };

    pass(0, 0, gathered);
    pass(1, 0, rule.shape(1).size());
    pass(0, gathered + 1, rule.shape(0).size());
    rule.set_shape(shape);
    rule.prove();
  }

  std::optional<Contents> infer_contents(const Inference& rule) const override {
    const bool is_small_vector = rule.shape(0).size() == 1 && rule.shape(0)[0].is_number() &&
                                 rule.shape(0)[0].value() <= max_contents_size;
    const std::optional<Contents> indices = rule.numbers(1);
    if (!is_small_vector || !indices) {
      return std::nullopt;
    }

    const Contents data = rule.contents(0).value();
    const std::int64_t size = std::ssize(data);
    Contents result;
    for (const std::int64_t index : to_integers(*indices)) {
      const bool is_in_range = index >= -size && index < size;
      result.push_back(is_in_range ? data[index < 0 ? index + size : index] : Dim::unknown());
    }
    return result;
  }

  void convert(Conversion& node, Emitter& emit) const override {
    node.set_output(emit.launch(gather_primitive, {axis_},
                                {node.input(0), emit.dense(node.input(1))}, node.output_shape()));
  }

 private:
  std::int64_t axis_;
};

}  // namespace

void register_gather(Registrar& registrar) {
  registrar.add_exact<Gather>("Gather", 1);
}

}  // namespace headrace
