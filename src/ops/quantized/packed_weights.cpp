#include "ops/math/exact_halves.h"
#include "ops/microsoft.h"
#include "ops/quantized/nbits_matmul.h"
#include "ops/quantized/quantize.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

// ONNX Runtime's operators on weights that are quantized in blocks, several to a byte.

namespace headrace {
namespace {

struct Packing {
  explicit Packing(const Definition& definition)
      : bits(definition.integer("bits", 4)), block_size(definition.integer("block_size", 128)) {
    check_weight_bits(bits);
    if (block_size <= 0) {
      fail<UnsupportedError>("the block size {} is not supported", block_size);
    }
  }

  Term unpack(const Term& bytes) const { return unpack_numbers(bytes, bits); }

  /// The same for zero points, whose rows are padded to whole bytes.
  Term unpack_like(const Term& bytes, const Term& scales) const {
    return slice_axis(unpack(bytes), -1, 0, size_along(scales, -1));
  }

  int default_zero_point() const { return 1 << (bits - 1); }

  std::int64_t bits;
  std::int64_t block_size;
};

/// From the node's numbers, scales and zero points, which it has at those positions. Files hold
/// them with various shapes, of which only the first axis and the order are fixed.
BlockWeights weights_of(Expansion& node, const Packing& packing, std::array<std::size_t, 3> inputs,
                        std::int64_t depth, std::int64_t columns) {
  // A tied table is a Reshape of the product's weights. Both must come out as the same values.
  const auto by_column = [&](std::size_t index) {
    Value* source = node.input(inputs[index]);
    while (source->producer != nullptr && source->producer->op->domain.empty() &&
           source->producer->op->type == "Reshape") {
      source = source->producer->inputs[0];
    }
    return Term(node, node.apply("Reshape", {source, node.integers({columns, -1})}));
  };

  const Term blocks = (size_list(node, {depth}) + (packing.block_size - 1)) / packing.block_size;
  const Term scales = expect_shape(by_column(1), "scales", {columns, blocks});
  const Term numbers =
      expect_shape(by_column(0), "B", {columns, blocks * packing.block_size * packing.bits / 8});
  if (numbers.dtype() != DataType::uint8) {
    fail<ModelError>("B must hold uint8, but holds {}", numbers.dtype());
  }

  Value* zero_points = nullptr;
  if (node.optional_input(inputs[2]) != nullptr) {
    const Term given = by_column(2);
    const Term unpacked =
        given.dtype() == DataType::uint8 ? packing.unpack_like(given, scales) : given;
    zero_points = expect_shape(unpacked, "zero_points", {columns, blocks});
  }

  const BlockFormat format{packing.bits, packing.block_size, zero_points != nullptr,
                           narrowest_exact_type(*node.exact_input(inputs[1]))};
  return {format, depth, numbers, scales, zero_points};
}

/// Whether the kernels take them.
bool stay_packed(const BlockWeights& weights) {
  return weights.scales->facts.dtype == DataType::float32 &&
         (weights.zero_points == nullptr || weights.zero_points->facts.dtype == DataType::uint8) &&
         weights.format.block_size % weights.format.numbers_per_word() == 0;
}

/// A float matrix. Of constants, that is work for the load stage.
Term dequantize_matrix(Expansion& node, const Packing& packing, const BlockWeights& weights) {
  const Term scales(node, weights.scales);
  const Term blocks = split_axis(packing.unpack({node, weights.numbers}), 1, size_along(scales, 1));
  const Term zero_points = weights.zero_points == nullptr
                               ? scales.like(packing.default_zero_point())
                               : insert_axes({node, weights.zero_points}, {2}).to(scales.dtype());

  const Term padded = (blocks.to(scales.dtype()) - zero_points) * insert_axes(scales, {2});
  return permute_axes(slice_axis(merge_axes(padded, 1), 1, 0, weights.depth), {1, 0});
}

void expand_packed_matmul(Expansion& node) {
  refuse_inputs(node, {{4, "g_idx"}});
  refuse_flags(node, {"weight_prepacked"});

  const Definition& definition = node.definition();
  const Packing packing(definition);
  const auto depth = definition.required<std::int64_t>("K");
  const auto columns = definition.required<std::int64_t>("N");
  const RowPrecision precision = row_precision(definition);
  const Term input(node, node.input(0));

  if (depth == 0 || columns == 0) {
    const Term nothing = repeat_to(input.like(0), {depth, columns});
    node.set_output(input.apply("MatMul", {nothing}).plus_optional(node.optional_input(5)));
    return;
  }

  const BlockWeights weights = weights_of(node, packing, {1, 2, 3}, depth, columns);
  const Term product =
      stay_packed(weights)
          ? multiply_by_blocks(input, weights, precision)
          : Term(node, node.apply("MatMul", {input, dequantize_matrix(node, packing, weights)}));
  node.set_output(product.plus_optional(node.optional_input(5)));
}

/// The numbers that bitsandbytes' FP4 and NF4 codes stand for.
std::vector<float> bnb4_numbers(std::int64_t type) {
  if (type == 0) {
    std::vector<float> numbers = {0, 1.F / 192, 2.F / 3, 1, 1.F / 3, 0.5F, 1.F / 6, 0.25F};
    for (std::size_t code = 0; code < 8; ++code) {
      numbers.push_back(-numbers[code]);
    }
    return numbers;
  }
  if (type != 1) {
    fail<ModelError>("quant_type must be 0 or 1, but is {}", type);
  }
  return {-1,           -0.6961928F,  -0.52507305F, -0.3949175F,
          -0.28444138F, -0.18477343F, -0.09105004F, 0,
          0.0795803F,   0.1609302F,   0.2461123F,   0.33791524F,
          0.44070983F,  0.562617F,    0.72295684F,  1};
}

/// Its blocks run on from one row into the next, and its numbers are not evenly spaced. So no
/// kernel takes them, and constants are decoded at load.
void expand_bnb4_matmul(Expansion& node) {
  const Definition& definition = node.definition();

  // It only tells ONNX Runtime to keep what a backward pass needs.
  definition.ignore({"training_mode"});

  const Packing packing(definition);
  const auto depth = definition.required<std::int64_t>("K");
  const auto columns = definition.required<std::int64_t>("N");
  const Term input(node, node.input(0));

  // The high bits of a byte come first.
  const Term pairs = packing.unpack(reshaped({node, node.input(1)}, {-1, 1}));
  const Term codes = reshaped(take_along(pairs, 1, node.integers({1, 0})), {-1});
  const Term table(node, node.constant(Tensor::from(
                             bnb4_numbers(definition.required<std::int64_t>("quant_type")), {16})));
  const Term numbers =
      take_along(table, 0,
                 slice_axis(codes, 0, 0, size_list(node, {depth}) * size_list(node, {columns}))
                     .to(DataType::int32));

  const Term rows = reshaped(dequantize(numbers, node.input(2), nullptr, {0, packing.block_size}),
                             {columns, depth});
  node.set_output(node.apply(
      "MatMul", {input, definition.flag("transB", true) ? permute_axes(rows, {1, 0}) : rows}));
}

/// The table as a product's weights, if it has a column of whole blocks for each index.
std::optional<BlockWeights> as_weights(Expansion& node, const Packing& packing) {
  const Value* table = node.exact_input(0);
  const Value* scales = node.input(2);
  const Value* zero_points = node.optional_input(3);

  if (table->facts.dtype != DataType::uint8 || !table->facts.has_fixed_shape() ||
      table->facts.shape->size() != 2 ||
      resolve_axis(node.definition().integer("gather_axis", 0), 2) != 0 ||
      resolve_axis(node.definition().integer("quantize_axis", 1), 2) != 1) {
    return std::nullopt;
  }

  const Shape shape = to_shape(*table->facts.shape);
  const std::int64_t depth = shape[1] * 8 / packing.bits;
  if (element_count(shape) == 0 || depth % packing.block_size != 0 ||
      scales->facts.shape != Dims{shape[0], depth / packing.block_size} ||
      (zero_points != nullptr && zero_points->facts.dtype != DataType::uint8)) {
    return std::nullopt;
  }

  const BlockWeights weights = weights_of(node, packing, {0, 2, 3}, depth, shape[0]);
  return stay_packed(weights) ? std::optional(weights) : std::nullopt;
}

/// Other tables stay as small as they are in the file too, since the quantization rewrite gathers
/// first.
void expand_packed_gather(Expansion& node) {
  const Packing packing(node.definition());
  if (const std::optional weights = as_weights(node, packing)) {
    node.set_output(gather_from_blocks({node, node.input(1)}, *weights));
    return;
  }

  const Term scales(node, node.input(2));
  Term table(node, node.exact_input(0));
  Value* zero_points = node.optional_input(3);

  if (table.dtype() == DataType::uint8) {
    zero_points = zero_points == nullptr ? table.like(packing.default_zero_point())
                                         : packing.unpack_like({node, zero_points}, scales);
    table = packing.unpack(table);
  }

  const Blocks blocks{node.definition().integer("quantize_axis", 1), packing.block_size};
  node.set_output(take_along(dequantize(table, scales, zero_points, blocks),
                             node.definition().integer("gather_axis", 0), node.input(1)));
}

}  // namespace

void register_packed_weights(Registrar& registrar) {
  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.add_expansion("GatherBlockQuantized", 1, &expand_packed_gather);
  microsoft.add_expansion("MatMulBnb4", 1, &expand_bnb4_matmul);
  microsoft.add_expansion("MatMulNBits", 1, &expand_packed_matmul);
}

}  // namespace headrace
