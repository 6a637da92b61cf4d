#include "ops/registrar.h"
#include "ops/shape/pieces.h"

namespace headrace {
namespace {

class Split final : public Operation {
 public:
  explicit Split(const Definition& definition)
      : axis_(definition.integer("axis", 0)), may_be_uneven_(definition.opset >= 18) {
    const auto count = static_cast<std::int64_t>(definition.output_count);
    if (const std::int64_t stated = definition.integer("num_outputs", count); stated != count) {
      fail<ModelError>("num_outputs is {}, but it has {} outputs", stated, count);
    }
  }

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    rule.mark_view();
    rule.mark_moved(0);
    for (std::size_t index = 0; index < rule.output_count(); ++index) {
      rule.set_type(rule.dtype(0), index);
    }
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape = rule.shape(0);
    const std::size_t axis = resolve_axis(axis_, shape.size());
    const Dim total = shape[axis];
    const Contents sizes = piece_sizes(rule, total);
    require_equal(std::ssize(sizes), static_cast<std::int64_t>(rule.output_count()),
                  "the numbers of sizes and outputs");

    Dim sum = 0;
    for (std::size_t index = 0; index < sizes.size(); ++index) {
      sum = sum + sizes[index];
      shape[axis] = sizes[index];
      rule.set_shape(shape, index);
    }
    require_equal(sum, total, "the sum of the pieces and the size of the axis");
    rule.link_axes_but(0, axis);
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const auto pieces = emit_pieces(emit, node.input(0).layout, axis_, node.output_shapes());
    for (std::size_t index = 0; index < pieces.size(); ++index) {
      node.set_view(node.input(0), pieces[index], index);
    }
  }

 private:
  Contents piece_sizes(const Inference& rule, const Dim& total) const {
    const auto count = static_cast<std::int64_t>(rule.output_count());
    if (rule.has_input(1)) {
      return rule.contents(1).value_or(Contents(count, Dim::unknown()));
    }

    const Dim even = floor_divide(total, count);
    if (!may_be_uneven_ || even * count == total) {
      return Contents(count, even);  // NOLINT(modernize-return-braced-init-list): not two elements
    }

    Contents sizes(count, floor_divide(total + (count - 1), count));
    sizes.back() = total - sizes.front() * (count - 1);
    return sizes;
  }

  std::int64_t axis_;
  bool may_be_uneven_;
};

void expand_split(Expansion& node) {
  node.keep_as<Split>({node.input(0), node.input_or_attribute(1, "split")});
}

}  // namespace

void register_split(Registrar& registrar) {
  registrar.with_strings().add_expansion("Split", 2, &expand_split);
}

}  // namespace headrace
