#include "base/strided_view.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

enum Input : std::uint8_t { data, shape, strides, offset };

Layout flat_shape(const Layout& input) {
  return Layout::dense(input.dtype, {input.element_count()});
}

Layout viewed(const Layout& row, const StridedView& view) {
  const std::int64_t step = row.strides[0];
  const auto element_bytes = static_cast<std::int64_t>(size_of(row.dtype));

  Layout layout{row.dtype, view.shape, view.strides,
                row.byte_offset + view.offset * step * element_bytes};
  for (std::int64_t& stride : layout.strides) {
    stride *= step;
  }
  return layout;
}

/// Positions count the data's elements in row-major order, however a call has laid them out.
class AsStrided final : public Operation {
 public:
  bool reads_elements(std::size_t input) const override { return input != data; }

  void infer(Inference& rule) const override {
    rule.set_type(rule.dtype(data));
    require_vector(rule, shape, "the shape");
    require_vector(rule, strides, "the strides");
    if (rule.has_input(offset)) {
      rule.require_type(offset, {DataType::int64});
    }

    const std::optional<Contents> sizes = rule.contents(shape);
    if (!sizes) {
      return;
    }

    if (are_numbers(*sizes)) {
      check_sizes(to_axes(to_integers(*sizes), "the shape"));
    }
    rule.set_shape(Dims(sizes->begin(), sizes->end()));

    if (are_numbers(*sizes) && rule.numbers(strides) && offset_of(rule).is_number() &&
        rule.input(data).has_fixed_shape()) {
      checked_view(rule);
    }
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const TensorHandle& input = node.input(data);
    const TensorHandle row = emit.reshape(input, emit.apply<&flat_shape>("flatten", input.shape));
    const auto view = node.evaluate<&AsStrided::checked_view>("strided_view");
    node.set_view(row, emit.apply<&viewed>("as_strided", row.layout, view));
  }

 private:
  static void require_vector(const Inference& rule, Input input, std::string_view role) {
    rule.require_type(input, {DataType::int64});
    if (rule.input(input).shape) {
      require_rank(rule.shape(input), 1, role);
    }
  }

  static Dim offset_of(const Inference& rule) {
    return rule.has_input(offset) ? rule.scalar(offset) : Dim(0);
  }

  StridedView checked_view(const Inference& rule) const {
    const StridedView view{to_axes(to_integers(rule.numbers(shape).value()), "the shape"),
                           to_axes(to_integers(rule.numbers(strides).value()), "the strides"),
                           offset_of(rule).value()};
    return view.checked(product(rule.shape(data)).value());
  }
};

}  // namespace

void register_as_strided(Registrar& registrar) {
  registrar.in_domain("headrace").add_exact<AsStrided>("AsStrided", 1);
}

}  // namespace headrace
