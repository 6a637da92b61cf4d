#include <cmath>

#include "base/data_types.h"
#include "base/elements.h"
#include "ops/math/matmul.h"
#include "ops/quantized/integer_convolution.h"
#include "ops/quantized/integer_matmul.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {
namespace {

using Numbers = std::vector<double>;

/// A longer sum of products of two differences of bytes could outgrow int32.
constexpr std::int64_t most_exact_depth = std::numeric_limits<std::int32_t>::max() / (255 * 255);

/// `(bytes - zero_points) * scales`, with one of each for each position along some axis.
struct Dequantized {
  Value* bytes;
  Numbers zero_points;
  Numbers scales;

  bool has_whole_zero_points() const {
    const NumberRange range = range_of(bytes->facts.dtype);
    return std::ranges::all_of(zero_points, [&](double number) {
      return number == std::trunc(number) && number >= range.lowest && number <= range.highest;
    });
  }
};

/// The `count` numbers of a constant that varies along one axis at most, which is so far from its
/// last one.
std::optional<Numbers> numbers_along(const Value* value, std::size_t from_last,
                                     std::int64_t count) {
  if (!value->is_constant()) {
    return std::nullopt;
  }

  const Shape& shape = value->facts.elements.shape();
  const std::int64_t size = from_last < shape.size() ? shape[shape.size() - 1 - from_last] : 1;
  if (element_count(shape) != size || (size != 1 && size != count)) {
    return std::nullopt;
  }

  const Numbers numbers = read_numbers(value->facts.elements);
  return size == count ? numbers : Numbers(count, numbers.front());
}

std::optional<Dequantized> find_dequantized(const Value* value, std::size_t from_last = 0,
                                            std::int64_t count = 1) {
  const Node* scaling = produced_by(value, Function::dequantize);
  if (scaling == nullptr) {
    return std::nullopt;
  }

  Value* bytes = scaling->inputs[0];
  const DataType dtype = bytes->facts.dtype;
  if ((dtype != DataType::int8 && dtype != DataType::uint8) || !same_shape(bytes, value)) {
    return std::nullopt;
  }

  const std::optional scales = numbers_along(scaling->inputs[1], from_last, count);
  const std::optional zero_points = numbers_along(scaling->inputs[2], from_last, count);
  if (!scales || !zero_points) {
    return std::nullopt;
  }

  const Dequantized found{bytes, *zero_points, *scales};
  return found.has_whole_zero_points() ? std::optional(found) : std::nullopt;
}

/// The shape of weights, if it is fixed and no sum over all axes but the filters' can overflow.
std::optional<Shape> shape_of_weights(const Value* weights, std::size_t filter_axis) {
  if (!weights->facts.has_fixed_shape()) {
    return std::nullopt;
  }

  const Shape shape = to_shape(*weights->facts.shape);
  const std::int64_t count = element_count(shape);
  const bool fits = filter_axis < shape.size() && count > 0 &&
                    count / shape[filter_axis] <= most_exact_depth &&
                    shape[filter_axis] <= most_folded_elements;
  return fits ? std::optional(shape) : std::nullopt;
}

/// Makes `node` the scaled sums of a product of integers, plus a bias unless that is null. `along`
/// is the shape in which a number for each filter broadcasts to them.
void redefine_as_integers(Graph& graph, Node& node, const Operator* product,
                          const Dequantized& data, const Dequantized& weights, const Shape& along,
                          const Value* bias) {
  const auto apply_before = [&](const Operator* op, const std::vector<Value*>& inputs) {
    return graph.insert(&node, op, inputs, node.origins).output();
  };
  const auto constant = [&](DataType dtype, const Shape& shape, const Numbers& numbers) {
    return graph.add_constant(tensor_of_numbers(dtype, shape, numbers));
  };

  std::vector inputs = {data.bytes, weights.bytes,
                        constant(data.bytes->facts.dtype, {}, data.zero_points),
                        constant(weights.bytes->facts.dtype, {along[0]}, weights.zero_points)};
  if (node.as<Convolution>() != nullptr) {
    // The bias is added to the scaled sums.
    inputs.push_back(nullptr);
  }
  Value* sums = apply_before(product, inputs);

  Numbers scales = weights.scales;
  for (double& scale : scales) {
    scale *= data.scales.front();
  }

  std::vector operands = {apply_before(graph.intern(Pointwise::giving(DataType::float32)), {sums}),
                          constant(DataType::float32, along, scales)};
  const Operator* last = graph.intern(Pointwise::of(Function::multiply, operands));

  if (bias != nullptr) {
    operands = {apply_before(last, operands),
                constant(DataType::float32, along, read_numbers(bias->facts.elements))};
    last = graph.intern(Pointwise::of(Function::add, operands));
  }
  graph.redefine(node, last, operands);
}

void convolve_integers(Graph& graph, Node& node, const Convolution& convolution,
                       const Dequantized& data) {
  const std::optional<Shape> shape = shape_of_weights(node.inputs[1], 0);
  const Value* bias = node.inputs[Convolution::bias_input];
  if (!shape || convolution.geometry().is_transposed() ||
      IntegerConvolution::is_too_narrow(*shape, convolution.groups()) ||
      (bias != nullptr && !bias->is_constant())) {
    return;
  }

  const std::int64_t filters = (*shape)[0];
  if (const auto weights = find_dequantized(node.inputs[1], shape->size() - 1, filters)) {
    Shape along = {filters};
    along.resize(shape->size() - 1, 1);
    redefine_as_integers(graph, node, graph.intern(IntegerConvolution(convolution)), data, *weights,
                         along, bias);
  }
}

void multiply_integers(Graph& graph, Node& node, const Dequantized& data) {
  const Value* matrix = node.inputs[1];
  const std::optional<Shape> shape = shape_of_weights(matrix, 1);
  if (!shape || shape->size() != 2) {
    return;
  }

  // Gemm's weights mostly have a row for each filter.
  const Node* view = matrix->producer;
  const bool is_transposed = view != nullptr && transposes_matrices(*view);
  const std::int64_t filters = (*shape)[1];

  std::optional<Dequantized> weights = is_transposed ? find_dequantized(view->inputs[0], 1, filters)
                                                     : find_dequantized(matrix, 0, filters);
  if (!weights) {
    return;
  }

  if (is_transposed) {
    weights->bytes = graph.insert(&node, view->op, {weights->bytes}, view->origins).output();
  }
  redefine_as_integers(graph, node, graph.intern(IntegerMatMul()), data, *weights, {filters},
                       nullptr);
}

}  // namespace

void use_integer_product(Graph& graph, Node& node) {
  const auto* convolution = node.as<Convolution>();
  if (convolution == nullptr && !MatMul::is_plain_product(node)) {
    return;
  }

  const std::optional<Dequantized> data = find_dequantized(node.inputs[0]);
  if (data && convolution != nullptr) {
    convolve_integers(graph, node, *convolution, *data);
  } else if (data) {
    multiply_integers(graph, node, *data);
  }
}

}  // namespace headrace
