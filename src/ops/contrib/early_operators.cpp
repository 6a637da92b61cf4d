#include <limits>

#include "ops/neural/layer_normalization.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

// ONNX's experimental operators, which it dropped at opset 10. Converters from Caffe and Core ML
// wrote them, and ONNX Runtime still runs them.

namespace headrace {
namespace {

Term first_input(Expansion& node) {
  return {node, node.input(0)};
}

Term pictures(Expansion& node, std::int64_t channels = any_size) {
  return expect_shape(first_input(node), "the pictures", {any_size, channels, any_size, any_size});
}

void expand_affine(Expansion& node) {
  const Definition& definition = node.definition();
  node.set_output(first_input(node) * definition.number("alpha", 1) + definition.number("beta", 0));
}

void expand_scale(Expansion& node) {
  node.set_output(first_input(node) * node.definition().number("scale", 1));
}

/// `alpha * function(beta * x)`.
Expander scaled_around(std::string_view function) {
  return [function](Expansion& node) {
    const Definition& definition = node.definition();
    const Term inner = first_input(node) * definition.required<float>("beta");
    node.set_output(inner.apply(function) * definition.required<float>("alpha"));
  };
}

void expand_image_scaler(Expansion& node) {
  const float scale = node.definition().number("scale", 1);
  const auto bias = node.definition().required<std::vector<float>>("bias");

  const Term scaled = pictures(node, std::ssize(bias)) * scale;
  const Term shifts(node, node.constant(Tensor::from(bias, {std::ssize(bias), 1, 1})));
  node.set_output(scaled + shifts.to(scaled.dtype()));
}

/// The border is left, top, right and bottom. A `scale` is the height and the width to keep
/// instead.
void expand_crop(Expansion& node) {
  const auto border = node.definition().required<Integers>("border");
  const Integers sizes = node.definition().integers("scale").value_or(Integers());

  const auto is_size = [](std::int64_t size) {
    return size >= 0 && size <= std::numeric_limits<std::int32_t>::max();
  };
  if (border.size() != 4 || (!sizes.empty() && sizes.size() != 2) ||
      !std::ranges::all_of(border, is_size) || !std::ranges::all_of(sizes, is_size)) {
    fail<ModelError>("border must hold four sizes, and scale two or none");
  }

  Term result = pictures(node);
  for (const std::int64_t axis : {2, 3}) {
    const std::int64_t first = border[3 - axis];
    const Term size = sizes.empty() ? size_along(result, axis) - (first + border[5 - axis])
                                    : size_list(node, {sizes[axis - 2]});

    // A Slice would cut a part that does not fit short.
    std::vector<AxisSize> shape(4, any_size);
    shape[axis] = select(size < 0, size.like(std::numeric_limits<std::int32_t>::max()), size);
    result = expect_shape(slice_axis(result, axis, first, size + first), "the crop", shape);
  }
  node.set_output(result);
}

void expand_dynamic_slice(Expansion& node) {
  node.set_output(node.apply("Slice", node.exact_inputs()));
}

void expand_first_mean_variance_normalization(Expansion& node) {
  const Definition& definition = node.definition();
  const Integers axes =
      definition.flag("across_channels") ? Integers{0, 1, 2, 3} : Integers{0, 2, 3};
  const Term input = pictures(node);

  node.set_output(definition.flag("normalize_variance", /*fallback=*/true)
                      ? input.apply("MeanVarianceNormalization", {}, {{"axes", axes}})
                      : input - refined_mean(input, node.integers(axes)));
}

}  // namespace

void register_early_operators(Registrar& registrar) {
  registrar.add_expansion("Affine", 1, &expand_affine);
  registrar.add_expansion("Crop", 1, &expand_crop);
  registrar.add_expansion("DynamicSlice", 1, &expand_dynamic_slice);
  registrar.add_expansion("ImageScaler", 1, &expand_image_scaler);
  registrar.add_expansion("MeanVarianceNormalization", 1,
                          &expand_first_mean_variance_normalization);
  registrar.add_expansion("ParametricSoftplus", 1, scaled_around("Softplus"));
  registrar.add_expansion("Scale", 1, &expand_scale);
  registrar.add_expansion("ScaledTanh", 1, scaled_around("Tanh"));
}

}  // namespace headrace
