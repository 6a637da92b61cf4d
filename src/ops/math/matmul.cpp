#include "ops/math/matmul.h"

#include "ops/math/exact_halves.h"
#include "ops/math/plain_matmul.h"
#include "ops/registrar.h"
#include "primitives/integer_products.h"
#include "primitives/precision.h"

namespace headrace {
namespace {

bool is_matrix(const Value* value) {
  return value->facts.shape && value->facts.shape->size() >= 2;
}

// A vector counts as a matrix of one row on the left, and of one column on the right.

Dims as_left_matrix(const Dims& shape) {
  return shape.size() == 1 ? Dims{1, shape[0]} : shape;
}

Dims as_right_matrix(const Dims& shape) {
  return shape.size() == 1 ? Dims{shape[0], 1} : shape;
}

template <Dims (*AsMatrix)(const Dims&)>
Layout matrix_view(const Layout& layout) {
  return reshaped(layout, to_shape(AsMatrix(to_dims(layout.shape)))).value();
}

Layout product_layout(const Layout& left, const Layout& right, const DataType& dtype) {
  const Dims shape = matrix_product_shape(to_dims(left.shape), to_dims(right.shape));
  return Layout::dense(dtype, to_shape(shape));
}

Layout packed_shape(const Layout& right, const DataType& precision) {
  return Layout::dense(operand_type(precision, right.shape[right.rank() - 2]), right.shape);
}

/// Whether `precision="int8"` applies. Few columns, as a classifier's last layer has, would gain
/// nothing.
bool is_worth_quantizing(const Value& weights, const TensorHandle& tensor, Emitter& emit) {
  if (emit.precision() != DataType::int8 || !emit.device().has_fast_integer_products() ||
      !weights.facts.has_fixed_shape() || !packing_of(tensor, emit).holds_weights) {
    return false;
  }

  const Shape shape = to_shape(*weights.facts.shape);
  return shape.size() == 2 && std::min(shape[0], shape[1]) >= least_rounded_depth &&
         shape[0] <= most_quantized_depth;
}

/// The packed bytes, the equalizers and the scales.
std::vector<TensorHandle> quantize_weights(const TensorHandle& weights, const Shape& shape,
                                           Emitter& emit) {
  const auto result = [&](DataType dtype, const Shape& sizes) {
    const Handle<Layout> layout = emit.dense_constant(dtype, sizes);
    return TensorHandle{layout, layout};
  };

  std::vector<TensorHandle> parts =
      emit.launch(emit.kernel_for(quantize_weights_primitive), emit.constant(NoParameters()).id,
                  {emit.dense(weights)},
                  {result(DataType::int8, shape), result(DataType::float32, {shape[0]}),
                   result(DataType::float32, {shape[1]})});
  parts[0] = emit.launch(pack_integers_primitive, {}, {parts[0]}, parts[0].shape);
  return parts;
}

/// The type to keep float32 weights in. Small ones stay in the cache, and would only lose the time
/// that it takes to widen them.
DataType stored_type(const Value& weights, const TensorHandle& tensor, Emitter& emit) {
  constexpr std::int64_t least_side = 64;
  constexpr std::int64_t least_elements = 128 << 10;

  if (emit.precision() == DataType::bfloat16 || !emit.device().is_host() ||
      !weights.facts.has_fixed_shape() || !packing_of(tensor, emit).holds_weights) {
    return DataType::float32;
  }

  const Shape shape = to_shape(*weights.facts.shape);
  const bool is_large = shape.size() == 2 && std::min(shape[0], shape[1]) >= least_side &&
                        element_count(shape) >= least_elements;
  return is_large ? narrowest_exact_type(weights) : DataType::float32;
}

struct PackedWeights {
  const Primitive<MatMulParameters>& product;
  std::vector<TensorHandle> operands;
};

PackedWeights pack_right_operand(const Value& weights, const TensorHandle& tensor, Emitter& emit) {
  if (emit.device().is_host() && emit.precision() != DataType::bfloat16 &&
      emit.graph().stage_of(tensor.data.id) == Stage::run) {
    return {unpacked_matmul_primitive, {tensor}};
  }
  if (is_worth_quantizing(weights, tensor, emit)) {
    return {quantizing_matmul_primitive,
            quantize_weights(tensor, to_shape(*weights.facts.shape), emit)};
  }

  // Slices convert the node again, and need not scan its weights again.
  const std::string key = "halves " + bytes_of(tensor.data.id) + bytes_of(tensor.layout.id);
  const Handle<Layout> halves = emit.graph().once<Layout>(key, [&] {
    const DataType stored = stored_type(weights, tensor, emit);
    return stored == DataType::float32
               ? Handle<Layout>()
               : emit.dense_constant(stored, to_shape(*weights.facts.shape));
  });

  if (halves == Handle<Layout>()) {
    return {matmul_primitive, {pack_matrices(emit, tensor)}};
  }
  return {half_matmul_primitive, {emit.launch(pack_halves_primitive, {}, {tensor}, halves)}};
}

}  // namespace

Dims matrix_product_shape(const Dims& left, const Dims& right) {
  const std::size_t left_batch = left.size() - 2;
  const std::size_t right_batch = right.size() - 2;
  if (surely_differ(left.back(), right[right_batch])) {
    fail<InputError>("the shapes {} and {} cannot be multiplied", to_string(left),
                     to_string(right));
  }

  Dims shape = broadcast(axes_of(left, 0, left_batch), axes_of(right, 0, right_batch));
  shape.push_back(left[left_batch]);
  shape.push_back(right.back());
  return shape;
}

bool MatMul::is_plain_product(const Node& node) {
  const auto* matmul = node.as<MatMul>();
  return matmul != nullptr && matmul->parameters_.epilogue.instruction_count == 0 &&
         std::ranges::all_of(node.inputs, is_matrix);
}

const Operator* MatMul::with_epilogue(Graph& graph, const Node& node,
                                      const PointwiseProgram& epilogue) const {
  return is_plain_product(node) ? graph.intern(MatMul({epilogue})) : nullptr;
}

void infer_matrix_product(Inference& rule) {
  if (!rule.has_ranks()) {
    return;
  }

  const Dims& left = rule.shape(0);
  const Dims& right = rule.shape(1);
  if (left.empty() || right.empty()) {
    fail<InputError>("a scalar cannot be multiplied as a matrix");
  }

  const Dims full = matrix_product_shape(as_left_matrix(left), as_right_matrix(right));
  Dims shape = axes_of(full, 0, full.size() - (left.size() == 1 ? 2 : 1));
  if (right.size() > 1) {
    shape.push_back(full.back());
  }
  rule.set_shape(shape);
  rule.set_depth({left.back()});

  if (left.size() > 1 && right.size() > 1) {
    rule.link_broadcast_axes(0, 1);
    rule.link_broadcast_axes(1, 2);
    rule.link_axis(1, right.size() - 1, shape.size() - 1);
  }
  infer_epilogue(rule, 2);
  rule.prove(right.size() == 2 && left.back() == right[0] && rule.surely_broadcast(2));
}

PackParameters packing_of(const TensorHandle& operand, Emitter& emit) {
  return {.holds_weights = emit.graph().infer_stage({.inputs = {operand.data.id}}) == Stage::load};
}

TensorHandle pack_matrices(Emitter& emit, const TensorHandle& matrices) {
  return emit.launch(
      pack_matrix_primitive, packing_of(matrices, emit), {matrices},
      emit.apply<&packed_shape>("packed_shape", matrices.shape, emit.constant(emit.precision())));
}

MatrixOperands as_matrices(const Conversion& node, Emitter& emit) {
  const TensorHandle& left = node.input(0);
  const TensorHandle& right = node.input(1);
  if (is_matrix(node.node().inputs[0]) && is_matrix(node.node().inputs[1])) {
    return {left, right, node.output_shape()};
  }

  const TensorHandle row =
      emit.view(left, emit.apply<&matrix_view<as_left_matrix>>("as_row", left.layout));
  const TensorHandle column =
      emit.view(right, emit.apply<&matrix_view<as_right_matrix>>("as_column", right.layout));
  return {row, column,
          emit.apply<&product_layout>("product_shape", row.shape, column.shape,
                                      emit.constant(node.node().output()->facts.dtype))};
}

void MatMul::infer(Inference& rule) const {
  rule.require_same_type(0, 1);
  rule.require_float32(0);
  rule.set_type(rule.dtype(0));
  infer_matrix_product(rule);
}

void MatMul::convert(Conversion& node, Emitter& emit) const {
  const auto [left, right, product] = as_matrices(node, emit);
  auto [primitive, operands] = pack_right_operand(*node.node().inputs[1], right, emit);
  operands.insert(operands.begin(), emit.with_dense_rows(left));
  std::ranges::copy(node.inputs(2), std::back_inserter(operands));

  node.set_output(emit.launch(primitive, parameters_, operands, node.output_shape(), product));
}

void register_matmul(Registrar& registrar) {
  registrar.add_expansion("MatMul", 1, [](Expansion& node) {
    const std::vector<Value*> operands = {node.input(0), node.input(1)};
    node.set_output(operands[0]->facts.dtype == DataType::float32
                        ? node.apply(MatMul(), operands)
                        : node.apply(PlainMatMul(), operands));
  });
}

}  // namespace headrace
