#include "base/data_types.h"
#include "ops/math/matmul.h"
#include "ops/quantized/integer_convolution.h"
#include "ops/quantized/integer_matmul.h"
#include "ops/quantized/nbits_matmul.h"
#include "ops/shape/axes.h"
#include "ops/tensor/bit_packing.h"
#include "rewrite/matching/replacement.h"
#include "rewrite/quantization/quantization.h"

namespace headrace {
namespace {

/// A longer sum of products of two differences of bytes could outgrow int32.
constexpr std::int64_t most_exact_depth = std::numeric_limits<std::int32_t>::max() / (255 * 255);

/// For weights that have none: the kernel's scale and zero point then add 8% to weights of 4 bits.
constexpr std::int64_t default_block_size = 128;

bool fits_a_byte(DataType dtype) {
  return bits_of(dtype) <= 8 &&
         (is_integer(dtype) || (is_narrow(dtype) && !is_narrow_float(dtype)));
}

/// Whether each sum has one scale, and fits int32. `convolution` is null for a MatMul, whose
/// weights of fewer bits are worth more packed than widened to bytes.
bool can_multiply_integers(const Convolution* convolution, const QuantizedValue& data,
                           const QuantizedValue& weights, const Shape& shape) {
  if (convolution == nullptr) {
    return data.has_bytes() && data.is_per_tensor() && weights.has_bytes() &&
           weights.varies_only_along(0) && shape[0] <= most_exact_depth;
  }

  // NNCF gives each channel of a depthwise convolution's input a scale.
  const bool is_depthwise = shape[0] > 1 && shape[0] == convolution->groups() && shape[1] == 1;
  const bool fits_data =
      data.is_per_tensor() || (is_depthwise && data.zero_point->facts.shape->empty() &&
                               data.varies_only_along(shape.size() - 2));
  return data.has_bytes() && fits_data && weights.varies_only_along(shape.size() - 1) &&
         element_count(shape) / shape[0] <= most_exact_depth;
}

/// The scales come off the finished sums, and the bias is added to the result. Added to the sums,
/// one at the limit of int32 would wrap.
Term multiply_integers(Replacement& product, const Node& node, const QuantizedValue& data,
                       const QuantizedValue& weights, std::int64_t filters) {
  const auto* convolution = node.as<Convolution>();
  const DataType dtype = weights.has_bytes() ? weights.dtype() : DataType::int8;
  const Term left_zero = product.term(data.zero_point).to(data.dtype());
  const Term right = product.term(weights.integers).to(dtype);
  const Term right_zeros =
      repeat_to(reshaped(product.term(weights.zero_point).to(dtype), {-1}), {filters});

  const Term sums =
      convolution == nullptr
          ? product.apply(IntegerMatMul(), {data.integers, right, left_zero, right_zeros})
          : product.apply(IntegerConvolution(*convolution),
                          {data.integers, right, left_zero, right_zeros});

  Integers along_filters(right.facts().shape->size() - 1, 1);
  along_filters.front() = -1;
  const Term scaled =
      sums.to(DataType::float32) * (reshaped(product.term(weights.scale), along_filters) *
                                    reshaped(product.term(data.scale), along_filters));

  Value* bias = convolution == nullptr ? nullptr : node.inputs[Convolution::bias_input];
  return bias == nullptr
             ? scaled
             : scaled +
                   reshaped(expect_shape(product.term(bias), "the bias", {filters}), along_filters);
}

/// Nothing if the kernel cannot take the weights' blocks.
std::optional<BlockFormat> block_format(const QuantizedValue& weights) {
  const auto [axis, size] = weights.blocks;
  const BlockFormat format{static_cast<std::int64_t>(bits_of(weights.dtype())),
                           size == 0 ? default_block_size : size};

  const bool fits = size == 0
                        ? weights.varies_only_along(0)
                        : resolve_axis(axis, 2) == 0 && size % format.numbers_per_word() == 0 &&
                              size <= 2 * (*weights.integers->facts.shape)[0].value();
  return fits ? std::optional(format) : std::nullopt;
}

/// Constant weights are brought into the kernel's form at load, one matrix at a time.
Term multiply_packed(Replacement& product, Value* rows, const QuantizedValue& weights,
                     const BlockFormat& format, const Shape& shape) {
  const std::int64_t blocks = divide_up(shape[0], format.block_size);
  const auto as_unsigned = [&](Value* numbers) {
    const Term floats = product.term(numbers).to(DataType::float32);
    return (floats - range_of(weights.dtype()).lowest).to(DataType::uint8);
  };
  const auto by_column = [&](const Term& parameter) {
    return permute_axes(repeat_to(parameter, {blocks, shape[1]}), {1, 0});
  };

  const Term columns = permute_axes(as_unsigned(weights.integers), {1, 0});
  Expansion& node = columns.node();
  Value* padded =
      node.apply("Pad", {columns, node.integers({0, 0, 0, blocks * format.block_size - shape[0]})});

  return multiply_by_blocks(
      product.term(rows),
      {format, shape[0],
       format.bits == 8 ? product.term(padded) : product.apply(PackBits(format.bits), {padded}),
       by_column(product.term(weights.scale)), by_column(as_unsigned(weights.zero_point))});
}

}  // namespace

void choose_quantized_product(Graph& graph, Node& node, const Target& target) {
  const auto* convolution = node.as<Convolution>();
  const bool is_matmul = MatMul::is_plain_product(node) && node.inputs[1]->facts.shape->size() == 2;
  if (!is_matmul && (convolution == nullptr || convolution->geometry().is_transposed())) {
    return;
  }

  const std::optional weights = QuantizedValue::of(node.inputs[1]);
  if (!weights || !fits_a_byte(weights->dtype()) || !node.inputs[1]->facts.has_fixed_shape() ||
      !node.output()->facts.shape) {
    return;
  }

  const Shape shape = to_shape(*node.inputs[1]->facts.shape);
  if (shape.size() < 2 || element_count(shape) == 0) {
    return;
  }

  Replacement product(graph, node, target);
  const std::optional data = QuantizedValue::of(node.inputs[0]);

  if (target.device.has_fast_integer_products() && data &&
      can_multiply_integers(convolution, *data, *weights, shape)) {
    product.finish(multiply_integers(product, node, *data, *weights, shape[is_matmul ? 1 : 0]));
  } else if (const auto format =
                 is_matmul && target.device.is_host() ? block_format(*weights) : std::nullopt) {
    product.finish(multiply_packed(product, node.inputs[0], *weights, *format, shape));
  }
}

}  // namespace headrace
