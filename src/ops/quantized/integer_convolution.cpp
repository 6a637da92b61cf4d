#include "ops/quantized/integer_convolution.h"

#include "lowering/emit/channels_last.h"
#include "ops/quantized/integer_matmul.h"
#include "primitives/integer_products.h"

namespace headrace {
namespace {

/// [groups, filters, taps, channels]. It checks the weights itself, since
/// constant ones are packed at load, before the rule has run.
Layout filter_rows(const Layout& weights, const std::int64_t& groups) {
  const Dims dims = to_dims(weights.shape);
  require_window_rank(spatial_sizes(dims));
  require_groups(dims, groups);

  const std::int64_t taps = product(axes_of(dims, 2, dims.size())).value();
  return Layout::dense(weights.dtype, {groups, weights.shape[0] / groups, taps, weights.shape[1]});
}

Layout filter_columns(const Layout& rows) {
  return permuted(rows, {0, 2, 3, 1});
}

/// Repeats a vector, which has a number for each filter, along the filters' columns.
Layout along_columns(const Layout& numbers, const Layout& columns) {
  Layout view = numbers;
  view.shape = {columns.shape[0], columns.shape[1] * columns.shape[2], columns.shape[3]};
  view.strides = {columns.shape.back() * numbers.strides[0], 0, numbers.strides[0]};
  return view;
}

}  // namespace

void IntegerConvolution::infer(Inference& rule) const {
  rule.set_type(result_.dtype());
  if (!infer_convolved_shape(rule, geometry_, groups_)) {
    return;
  }

  require_one_for_each_filter(rule, 3, "the zero points");
  infer_epilogue(rule, first_epilogue_operand);
}

void IntegerConvolution::convert(Conversion& node, Emitter& emit) const {
  const TensorKernel kernel = emit.kernel_for(integer_convolution_primitive);
  const TensorHandle& weights = node.input(1);

  const TensorHandle rows =
      emit.reshape(as_nhwc(emit, weights),
                   emit.apply<&filter_rows>("filter_rows", weights.shape, emit.constant(groups_)));
  const TensorHandle columns =
      emit.view(rows, emit.apply<&filter_columns>("filter_columns", rows.layout));
  const TensorHandle given = lower_zero_points(node, 3, emit);
  const TensorHandle zero_points =
      emit.view(given, emit.apply<&along_columns>("along_columns", given.layout, columns.shape));

  std::vector<TensorHandle> operands = {
      as_nhwc(emit, node.input(0)),
      emit.launch(pack_integer_filters_primitive, {}, {columns, zero_points}, columns.shape),
      node.input(2), zero_points};
  for (const TensorHandle& operand : node.inputs(first_epilogue_operand)) {
    operands.push_back(as_nhwc_operand(emit, operand, weights.shape));
  }

  const auto parameters = node.evaluate_with_halo<&IntegerConvolution::parameters>("window");
  node.set_output(launch_into_nhwc(emit, kernel, parameters.id, operands, node.output_shape()));
}

const Operator* IntegerConvolution::with_epilogue(Graph& graph, const Node& /*node*/,
                                                  const PointwiseProgram& epilogue) const {
  const std::optional<IntegerResult> result = result_.followed_by(epilogue);
  if (!result) {
    return nullptr;
  }

  IntegerConvolution fused = *this;
  fused.result_ = *result;
  return graph.intern(fused);
}

ConvolutionParameters IntegerConvolution::parameters(const Inference& rule) const {
  return {geometry_.resolve(spatial_sizes(rule.shape(0)), spatial_sizes(rule.shape(1))), groups_,
          result_.epilogue()};
}

}  // namespace headrace
