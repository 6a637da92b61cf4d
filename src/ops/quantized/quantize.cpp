#include "ops/quantized/quantize.h"

#include "base/data_types.h"
#include "ops/microsoft.h"
#include "ops/pointwise/cast.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"
#include "primitives/movement.h"
#include "primitives/quantize.h"

namespace headrace {
namespace {

/// For a parameter that is aligned, and so begins with its axis.
void require_channels(const Dims& parameter, const Dims& data) {
  if (!parameter.empty() && parameter.size() <= data.size() && surely_differ(parameter[0], 1)) {
    require_equal(parameter[0], data[data.size() - parameter.size()],
                  "the numbers of scales or zero points and of channels");
  }
}

/// Inputs: the parameter and the data.
class AlignParameter final : public Operation {
 public:
  static constexpr std::string_view type_name = "AlignParameter";

  explicit AlignParameter(std::int64_t axis) : axis_(axis) {}

  auto identity() const { return std::tie(axis_); }

  void infer(Inference& rule) const override {
    rule.set_type(rule.dtype(0));
    if (rule.has_ranks()) {
      rule.set_shape(aligned(rule.shape(0), rule.shape(1)));
    }
  }

  void convert(Conversion& node, Emitter& emit) const override {
    node.set_output(emit.reshape(node.input(0), node.output_shape()));
  }

 private:
  Dims aligned(Dims parameter, const Dims& data) const {
    if (parameter.size() == 1) {
      // One number needs no axis, so the default one may be out of range.
      if (axis_ < -std::ssize(data) || axis_ >= std::ssize(data)) {
        require_equal(parameter[0], 1, "without an axis, the numbers of scales");
        return {};
      }

      parameter.resize(data.size() - resolve_axis(axis_, data.size()), 1);
      require_channels(parameter, data);
    }

    require_broadcast_to(parameter, data);
    return parameter;
  }

  std::int64_t axis_;
};

void require_blocks(const Dims& parameter, Dims data, const Blocks& blocks) {
  Dim& count = data[resolve_axis(blocks.axis, data.size())];
  count = floor_divide(count + (blocks.size - 1), blocks.size);

  if (!parameter.empty() && !std::ranges::equal(parameter, data, std::not_fn(&surely_differ))) {
    fail<InputError>("blocks of {} need scales and zero points of the shape {}, not {}",
                     blocks.size, to_string(data), to_string(parameter));
  }
}

Integers block_of_each_position(const Layout& data, const Blocks& blocks) {
  Integers indices(data.shape[resolve_axis(blocks.axis, data.rank())]);
  std::ranges::generate(indices,
                        [&, next = std::int64_t{0}]() mutable { return next++ / blocks.size; });
  return indices;
}

Layout vector_shape(const Integers& integers) {
  return Layout::dense(DataType::int64, {std::ssize(integers)});
}

/// The inputs of a `Quantization` of `x`, whose quantized type is `dtype`.
std::vector<Value*> inputs_for(const Term& x, Value* scale, Value* zero_point, DataType dtype,
                               const Blocks& along) {
  if (zero_point != nullptr && zero_point->facts.dtype != dtype) {
    fail<ModelError>("the zero point must hold {}, but holds {}", dtype, zero_point->facts.dtype);
  }

  const auto aligned = [&](Value* parameter) {
    const Term floats = Term(x.node(), parameter).to(DataType::float32);
    return along.size > 0 ? floats : align_parameter(floats, x, along.axis);
  };
  const Term scales = aligned(scale);
  return {x, scales, zero_point == nullptr ? scales.like(0) : aligned(zero_point)};
}

/// Without blocks, the axis is in the parameters' shapes.
Blocks only_blocks(const Blocks& along) {
  return along.size > 0 ? along : Blocks();
}

/// Up to the cast, for a narrow type.
Term apply_quantize(const Term& x, Value* scale, Value* zero_point, DataType dtype,
                    const Blocks& along) {
  const DataType wide = is_narrow_float(dtype) ? DataType::float32
                        : is_narrow(dtype)     ? DataType::int8
                                               : dtype;
  std::vector<Value*> inputs = inputs_for(x, scale, zero_point, dtype, along);
  if (zero_point == nullptr && wide == DataType::float32) {
    // Adding the other zero would lose a quotient's sign.
    inputs.back() = x.like(-0.0);
  }
  return {x.node(), x.node().apply(Quantize(wide, only_blocks(along)), inputs)};
}

/// For QuantizeLinear and DequantizeLinear, whose scale and zero point have one shape.
Blocks parse_blocks(Expansion& node) {
  const Blocks blocks{node.definition().integer("axis", 1),
                      node.definition().integer("block_size", 0)};
  if (blocks.size < 0) {
    fail<ModelError>("the block size is {}", blocks.size);
  }

  const std::optional<Dims>& scale = node.exact_input(1)->facts.shape;
  if (scale && scale->size() > 1 && blocks.size == 0) {
    fail<InputError>("without blocks, the scale must be a number or a vector, not {}",
                     to_string(*scale));
  }
  if (const Value* zero_point = node.optional_input(2);
      scale && zero_point != nullptr && zero_point->facts.shape) {
    require_equal(product(*scale), product(*zero_point->facts.shape),
                  "the numbers of scales and of zero points");
  }
  return scale == Dims() ? Blocks() : blocks;
}

DataType type_attribute(const Definition& definition, std::string_view name, DataType fallback) {
  const std::int64_t number = definition.integer(name, 0);
  return number == 0 ? fallback : data_type_from_onnx(number);
}

/// An attribute that is the scale's type unless it is given.
DataType float_type(const Expansion& node, std::string_view name) {
  const DataType scale = node.exact_input(1)->facts.dtype;
  return type_attribute(node.definition(), name, is_floating(scale) ? scale : DataType::float32);
}

void expand_quantize(Expansion& node) {
  // It applies to some types only.
  node.definition().ignore({"saturate"});

  Value* zero_point = node.optional_input(2);
  const DataType dtype =
      type_attribute(node.definition(), "output_dtype",
                     zero_point == nullptr ? DataType::uint8 : zero_point->facts.dtype);

  const DataType precision = float_type(node, "precision");
  if (!is_floating(precision) || precision == DataType::float64) {
    fail<UnsupportedError>("the precision {} is not supported", precision);
  }

  const auto rounded = [&](Value* value) {
    return Term(node, value).to(DataType::float32).to(precision).to(DataType::float32);
  };
  const Blocks along = parse_blocks(node);
  Term x = rounded(node.input(0));
  Term scale = rounded(node.input(1));

  if (precision != DataType::float32) {
    x = rounded(apply_quantize(x, scale, nullptr, DataType::float32, along));
    scale = x.like(1);
  }
  node.set_output(quantize(x, scale, zero_point, dtype, along));
}

void expand_dequantize(Expansion& node) {
  node.set_output_as(float_type(node, "output_dtype"),
                     dequantize({node, node.exact_input(0)}, node.input(1), node.optional_input(2),
                                parse_blocks(node)));
}

class DynamicQuantize final : public Operation {
 public:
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

  void convert(Conversion& node, Emitter& emit) const override {
    const Handle<Layout> bytes = node.output_shape();
    const Handle<Layout> scale = emit.dense_constant(DataType::float32, {});
    const Handle<Layout> zero_point = emit.dense_constant(DataType::uint8, {});

    node.set_outputs(emit.launch(emit.kernel_for(dynamic_quantize_primitive),
                                 emit.constant(NoParameters()).id, {emit.dense(node.input(0))},
                                 {{bytes, bytes}, {scale, scale}, {zero_point, zero_point}}));
  }
};

}  // namespace

PointwiseProgram Quantization::program(const Node& node) const {
  constexpr DataType floats = DataType::float32;
  const bool quantizes = function_ == Function::quantize;
  PointwiseProgram program{.input_count = 3};

  if (is_defined_for(function_, quantizes ? dtype_ : node.inputs[data]->facts.dtype)) {
    program.append({function_, dtype_, {data, scale, zero_point}});
  } else if (quantizes) {
    program.append({Function::divide, floats, {data, scale}});
    program.append({Function::add, floats, {program.result(), zero_point}});
  } else {
    program.append({Function::cast, floats, {data}});
    program.append({Function::subtract, floats, {program.result(), zero_point}});
    program.append({Function::multiply, floats, {program.result(), scale}});
  }
  return program;
}

void Quantization::infer(Inference& rule) const {
  rule.set_type(dtype_);
  if (!rule.has_ranks()) {
    return;
  }

  rule.set_shape(rule.shape(data));
  if (blocks_.size > 0) {
    require_blocks(rule.shape(scale), rule.shape(data), blocks_);
    require_blocks(rule.shape(zero_point), rule.shape(data), blocks_);
  } else {
    require_channels(rule.shape(scale), rule.shape(data));
    rule.link_broadcast_axes(data);
    infer_epilogue(rule, scale);
    rule.prove(rule.surely_broadcast(scale));
  }
}

void Quantization::convert(Conversion& node, Emitter& emit) const {
  std::vector<TensorHandle> inputs = node.inputs();

  for (const Input input : {scale, zero_point}) {
    if (blocks_.size > 0 && node.node().inputs[input]->facts.shape != Dims()) {
      const Handle<Integers> blocks =
          emit.apply<&block_of_each_position>("blocks", inputs[data].shape, emit.constant(blocks_));
      const TensorHandle indices =
          emit.from_integers(blocks, emit.apply<&vector_shape>("vector_shape", blocks));
      inputs[input] =
          emit.launch(gather_primitive, {blocks_.axis}, {inputs[input], indices},
                      function_ == Function::quantize ? inputs[data].shape : node.output_shape());
    }
  }
  node.set_output(
      emit.launch(pointwise_primitive, program(node.node()), inputs, node.output_shape()));
}

Term align_parameter(const Term& parameter, Value* data, std::int64_t axis) {
  if (parameter.facts().shape == Dims()) {
    return parameter;
  }

  Expansion& node = parameter.node();
  if (parameter.facts().shape == Dims{1}) {
    return {node, node.apply("Squeeze", {parameter})};
  }

  // Without the data as an input, a constant can be folded. Its reader checks it again.
  Value* aligned = node.apply(AlignParameter(axis), {parameter, data});
  if (parameter.facts().has_fixed_shape() && aligned->facts.has_fixed_shape()) {
    const Shape shape = to_shape(*aligned->facts.shape);
    aligned = node.apply("Reshape", {parameter, node.integers({shape.begin(), shape.end()})},
                         {{"allowzero", std::int64_t{1}}});
  }
  return {node, aligned};
}

Term one_number(const Term& parameter, std::string_view what) {
  if (parameter.facts().shape == Dims()) {
    return parameter;
  }
  return reshaped(expect_shape(repeat_to(parameter, {1}), what, {1}), {});
}

Term quantize(const Term& x, Value* scale, Value* zero_point, DataType dtype, const Blocks& along) {
  if (!is_narrow(dtype) && !(is_integer(dtype) && size_of(dtype) <= 2)) {
    fail<ModelError>("it cannot quantize to {}", dtype);
  }

  const Term wide = apply_quantize(x, scale, zero_point, dtype, along);
  if (is_narrow(dtype) && !is_narrow_float(dtype)) {
    return wide.at_least(range_of(dtype).lowest).at_most(range_of(dtype).highest).to(dtype);
  }
  return cast_by_attributes(wide, dtype);
}

Term dequantize(const Term& x, Value* scale, Value* zero_point, const Blocks& along) {
  return {x.node(), x.node().apply(Dequantize(only_blocks(along)),
                                   inputs_for(x, scale, zero_point, x.dtype(), along))};
}

void register_quantize(Registrar& registrar) {
  registrar.add_expansion("DequantizeLinear", 10, &expand_dequantize);
  registrar.add<DynamicQuantize>("DynamicQuantizeLinear", 11);
  registrar.discontinuous().add_expansion("QuantizeLinear", 10, &expand_quantize);

  // They had 4 and 16 bits before the standard ones did.
  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.add_expansion("DequantizeLinear", 1, &expand_dequantize);
  microsoft.discontinuous().add_expansion("QuantizeLinear", 1, &expand_quantize);
}

}  // namespace headrace
