#include "ops/quantized/quantize.h"

#include "base/data_types.h"
#include "ops/pointwise/cast.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"
#include "primitives/quantize.h"

namespace headrace {
namespace {

/// Inputs: the parameter and the data. With a block size the parameter is only checked.
class AlignParameter final : public Operation {
 public:
  static constexpr std::string_view type_name = "AlignParameter";

  AlignParameter(std::int64_t axis, std::int64_t block_size)
      : axis_(axis), block_size_(block_size) {}

  auto identity() const { return std::tie(axis_, block_size_); }

  void infer(Inference& rule) const override {
    rule.set_type(rule.dtype(0));
    if (rule.has_ranks()) {
      rule.set_shape(block_size_ > 0 ? by_block(rule.shape(0), rule.shape(1))
                                     : by_axis(rule.shape(0), rule.shape(1)));
    }
  }

  static void convert(Conversion& node, Emitter& emit) {
    node.set_output(emit.reshape(node.input(0), node.output_shape()));
  }

 private:
  Dims by_axis(Dims parameter, const Dims& data) const {
    if (parameter.size() == 1) {
      // One number needs no axis, so the default one may be out of range.
      if (axis_ < -std::ssize(data) || axis_ >= std::ssize(data)) {
        require_equal(parameter[0], 1, "without an axis, the numbers of scales");
        return {};
      }
      parameter.resize(data.size() - resolve_axis(axis_, data.size()), 1);
    }

    require_broadcast_to(parameter, data);
    return parameter;
  }

  Dims by_block(const Dims& parameter, Dims data) const {
    require_rank(parameter, data.size(), "a scale or zero point for blocks");
    Dim& blocks = data[resolve_axis(axis_, data.size())];
    blocks = floor_divide(blocks + (block_size_ - 1), block_size_);

    for (std::size_t axis = 0; axis < data.size(); ++axis) {
      if (surely_differ(parameter[axis], data[axis])) {
        fail<InputError>("blocks of {} need scales and zero points of the shape {}, not {}",
                         block_size_, to_string(data), to_string(parameter));
      }
    }
    return parameter;
  }

  std::int64_t axis_;
  std::int64_t block_size_;
};

/// Input `index` as float32, with a number for each element of `data`. Null if it is left out.
Value* spread_input(Expansion& node, std::size_t index, const Term& data) {
  if (node.optional_input(index) == nullptr) {
    return nullptr;
  }

  const Term parameter = Term(node, node.input(index)).to(DataType::float32);
  const std::int64_t axis = node.definition().integer("axis", 1);
  const std::int64_t block_size = node.definition().integer("block_size", 0);
  if (block_size < 0) {
    fail<ModelError>("the block size is {}", block_size);
  }
  if (block_size == 0 || parameter.facts().shape == Dims()) {
    return align_parameter(parameter, data, axis);
  }

  const Term checked(node, node.apply(AlignParameter(axis, block_size), {parameter, data}));
  return take_along(checked, axis, count_to(size_along(data, axis)) / block_size);
}

DataType type_attribute(const Definition& definition, std::string_view name, DataType fallback) {
  const std::int64_t number = definition.integer(name, 0);
  return number == 0 ? fallback : data_type_from_onnx(number);
}

void expand_quantize(Expansion& node) {
  const Definition& definition = node.definition();
  const DataType scale_type = node.exact_input(1)->facts.dtype;
  const Term x = Term(node, node.input(0)).to(DataType::float32);

  // It applies to some types only.
  definition.ignore({"saturate"});

  const Value* zero_point = node.optional_input(2);
  const DataType dtype =
      type_attribute(definition, "output_dtype",
                     zero_point == nullptr ? DataType::uint8 : zero_point->facts.dtype);
  if (!is_narrow(dtype) && !(is_integer(dtype) && size_of(dtype) <= 2)) {
    fail<ModelError>("it cannot quantize to {}", dtype);
  }

  const DataType precision = type_attribute(
      definition, "precision", is_floating(scale_type) ? scale_type : DataType::float32);
  if (!is_floating(precision) || precision == DataType::float64) {
    fail<UnsupportedError>("the precision {} is not supported", precision);
  }

  const auto rounded = [&](const Term& term) { return term.to(precision).to(DataType::float32); };
  const Term scale(node, spread_input(node, 1, x));
  Value* offset = spread_input(node, 2, x);
  node.set_output(
      precision == DataType::float32
          ? to_quantized(x, scale, offset, dtype)
          : to_quantized(rounded(rounded(x) / rounded(scale)), x.like(1), offset, dtype));
}

void expand_dequantize(Expansion& node) {
  const DataType scale_type = node.exact_input(1)->facts.dtype;
  const Term x(node, node.exact_input(0));

  Value* scale = spread_input(node, 1, x);
  Value* zero_point = spread_input(node, 2, x);
  zero_point = zero_point == nullptr ? node.scalar(scale, 0) : zero_point;

  node.set_output_as(type_attribute(node.definition(), "output_dtype",
                                    is_floating(scale_type) ? scale_type : DataType::float32),
                     is_defined_for(Function::dequantize, x.dtype())
                         ? node.apply(Pointwise::giving(DataType::float32, Function::dequantize),
                                      {x, scale, zero_point})
                         : (x.to(DataType::float32) - zero_point) * scale);
}

class DynamicQuantize final : public Operation {
 public:
  explicit DynamicQuantize(const Definition& /*definition*/) {}

  void infer(Inference& rule) const override {
    rule.require_float32(0);
    rule.set_type(DataType::uint8);
    if (rule.has_ranks()) {
      rule.set_shape(rule.shape(0));
    }

    for (std::size_t output = 1; output < rule.output_count(); ++output) {
      rule.set_type(output == 1 ? DataType::float32 : DataType::uint8, output);
      rule.set_shape({}, output);
    }
    rule.prove();
  }

  static void convert(Conversion& node, Emitter& emit) {
    const Handle<Layout> bytes = node.output_shape();
    const Handle<Layout> scale = emit.dense_constant(DataType::float32, {});
    const Handle<Layout> zero_point = emit.dense_constant(DataType::uint8, {});

    node.set_outputs(emit.launch(emit.kernel_for(dynamic_quantize_primitive),
                                 emit.constant(NoParameters()).id, {emit.dense(node.input(0))},
                                 {{bytes, bytes}, {scale, scale}, {zero_point, zero_point}}));
  }
};

}  // namespace

Term align_parameter(const Term& parameter, Value* data, std::int64_t axis) {
  if (parameter.facts().shape == Dims()) {
    return parameter;
  }

  Expansion& node = parameter.node();
  if (parameter.facts().shape == Dims{1}) {
    return {node, node.apply("Squeeze", {parameter})};
  }

  // Without the data as an input, a constant can be folded.
  Value* aligned = node.apply(AlignParameter(axis, 0), {parameter, data});
  if (parameter.facts().has_fixed_shape() && data->facts.has_fixed_shape()) {
    const Shape shape = to_shape(*aligned->facts.shape);
    aligned = node.apply("Reshape", {parameter, node.integers({shape.begin(), shape.end()})},
                         {{"allowzero", std::int64_t{1}}});
  }
  return {node, aligned};
}

Term to_quantized(const Term& x, Value* scale, Value* zero_point, DataType dtype) {
  if (is_narrow_float(dtype)) {
    return cast_by_attributes((x / scale).plus_optional(zero_point), dtype);
  }

  const Term integers(x.node(),
                      x.node().apply(Pointwise::giving(is_narrow(dtype) ? DataType::int8 : dtype,
                                                       Function::quantize),
                                     {x, scale, zero_point == nullptr ? x.like(0) : zero_point}));
  const auto [lowest, highest] = range_of(dtype);
  return is_narrow(dtype) ? integers.at_least(lowest).at_most(highest).to(dtype) : integers;
}

void register_quantize(Registrar& registrar) {
  registrar.add_internal<AlignParameter>();
  registrar.add_expansion("DequantizeLinear", 10, &expand_dequantize);
  registrar.add<DynamicQuantize>("DynamicQuantizeLinear", 11);
  registrar.discontinuous().add_expansion("QuantizeLinear", 10, &expand_quantize);
}

}  // namespace headrace
