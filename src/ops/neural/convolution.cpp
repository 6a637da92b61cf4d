#include "ops/neural/convolution.h"

#include "lowering/emit/channels_last.h"
#include "ops/math/matmul.h"
#include "ops/neural/plain_windows.h"
#include "ops/registrar.h"
#include "primitives/precision.h"

namespace headrace {
namespace {

/// Dense weights, with an axis for the groups in front. It checks them itself, since constant ones
/// are packed at load, before the rule has run.
Layout by_groups(const Layout& weights, const std::int64_t& groups) {
  const Dims dims = to_dims(weights.shape);
  require_window_rank(spatial_sizes(dims));
  require_groups(dims, groups);

  Shape shape = {groups};
  for (const std::int64_t size : weights.shape) {
    shape.push_back(size);
  }
  shape[1] /= groups;
  return reshaped(weights, shape).value();
}

Layout packed_shape(const Layout& groups, const DataType& precision) {
  const std::int64_t depth = product(axes_of(to_dims(groups.shape), 2, groups.rank())).value();
  const Shape& shape = groups.shape;
  const bool stays_float32 =
      has_narrow_groups(shape[0], shape[2], shape[1]) || has_few_filters(shape[1]);
  return Layout::dense(stays_float32 ? DataType::float32 : operand_type(precision, depth), shape);
}

Expander expand_convolution(bool is_transposed) {
  return [is_transposed](Expansion& node) {
    const std::vector inputs = {node.input(0), node.input(1), node.optional_input(2)};
    node.set_output(node.apply(Convolution(node.definition(), is_transposed), inputs));
  };
}

}  // namespace

bool infer_convolved_shape(Inference& rule, const WindowGeometry& geometry, std::int64_t groups) {
  if (!rule.has_ranks()) {
    if (rule.input(1).shape) {
      rule.set_rank(rule.shape(1).size());
    }
    return false;
  }

  const Dims shape = convolution_shape(geometry, groups, rule.shape(0), rule.shape(1));
  require_window_rank(spatial_sizes(shape));

  rule.set_shape(shape);
  rule.set_depth(axes_of(rule.shape(1), 1, shape.size()));
  rule.link_axis(0, 0, 0);
  rule.link(geometry.row_link(rule.shape(1)[row_axis]));
  return true;
}

void require_one_for_each_filter(const Inference& rule, std::size_t input, std::string_view what) {
  require_rank(rule.shape(input), 1, what);
  require_equal(rule.shape(input)[0], (*rule.output().shape)[channel_axis],
                fmt::format("the sizes of {} and of the filters", what));
}

Convolution::Convolution(const Definition& definition, bool is_transposed)
    : geometry_(definition, is_transposed), groups_(parse_groups(definition)) {}

void Convolution::infer(Inference& rule) const {
  rule.require_type(0, {DataType::float32, DataType::float64});
  rule.require_same_type(0, weights_input);
  if (rule.has_input(bias_input)) {
    rule.require_same_type(0, bias_input);
  }

  rule.set_type(rule.dtype(0));
  if (!infer_convolved_shape(rule, geometry_, groups_)) {
    return;
  }

  if (rule.has_input(bias_input)) {
    require_one_for_each_filter(rule, bias_input, "the bias");
  }
  infer_epilogue(rule, first_epilogue_operand);
}

void Convolution::convert(Conversion& node, Emitter& emit) const {
  if (node.node().output()->facts.dtype == DataType::float64) {
    node.set_outputs(geometry_.is_transposed() ? launch_plain<true>(node, emit)
                                               : launch_plain<false>(node, emit));
    return;
  }

  const TensorKernel kernel = emit.kernel_for(
      geometry_.is_transposed() ? transposed_convolution_primitive : convolution_primitive);

  const TensorHandle& weights = node.input(weights_input);
  std::vector<TensorHandle> operands = {as_nhwc(emit, node.input(data_input)), pack(weights, emit),
                                        emit.dense(node.optional_input(bias_input))};
  for (const TensorHandle& operand : node.inputs(first_epilogue_operand)) {
    operands.push_back(as_nhwc_operand(emit, operand, weights.shape));
  }

  const auto parameters = node.evaluate_with_halo<&Convolution::parameters>("window", kernel.halo);
  node.set_output(launch_into_nhwc(emit, kernel, parameters.id, operands, node.output_shape()));
}

const Operator* Convolution::with_epilogue(Graph& graph, const Node& /*node*/,
                                           const PointwiseProgram& epilogue) const {
  if (epilogue_.instruction_count > 0) {
    return nullptr;
  }

  Convolution fused = *this;
  fused.epilogue_ = epilogue;
  return graph.intern(fused);
}

ConvolutionParameters Convolution::parameters(const Inference& rule) const {
  return {geometry_.resolve(spatial_sizes(rule.shape(0)), spatial_sizes(rule.shape(1))), groups_,
          epilogue_, geometry_.is_transposed()};
}

template <bool is_transposed>
std::vector<TensorHandle> Convolution::launch_plain(Conversion& node, Emitter& emit) {
  return emit.launch_on_host<PlainConvolutionKernel<is_transposed>>(
      "plain_convolution", node.evaluate_with_halo<&Convolution::parameters>("window"),
      node.dense_inputs(), node.output_shapes());
}

TensorHandle Convolution::pack(const TensorHandle& weights, Emitter& emit) const {
  const TensorHandle dense = emit.dense(weights);
  const TensorHandle groups =
      emit.view(dense, emit.apply<&by_groups>("by_groups", dense.layout, emit.constant(groups_)));
  if (geometry_.is_transposed()) {
    return emit.launch(pack_transposed_filters_primitive, packing_of(groups, emit), {groups},
                       groups.shape);
  }

  const Handle<DataType> precision = emit.constant(emit.precision());
  return emit.launch(pack_filters_primitive, {packing_of(groups, emit), geometry_.has_unit_steps()},
                     {groups}, emit.apply<&packed_shape>("packed_shape", groups.shape, precision));
}

void register_convolution(Registrar& registrar) {
  registrar.add_expansion("Conv", 1, expand_convolution(/*is_transposed=*/false));
  registrar.add_expansion("ConvTranspose", 1, expand_convolution(/*is_transposed=*/true));
}

}  // namespace headrace
