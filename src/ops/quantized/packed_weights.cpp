#include "ops/quantized/nbits_matmul.h"
#include "ops/quantized/quantize.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"
#include "ops/tensor/bit_packing.h"
#include "ops/transformer/options.h"

// ONNX Runtime's operators on weights that are quantized in blocks, several to a byte.

namespace headrace {
namespace {

struct Packing {
  explicit Packing(const Definition& definition)
      : bits(definition.integer("bits", 4)), block_size(definition.integer("block_size", 128)) {
    if (bits != 2 && bits != 4 && bits != 8) {
      fail<UnsupportedError>("weights of {} bits are not supported", bits);
    }
    if (block_size <= 0) {
      fail<UnsupportedError>("the block size {} is not supported", block_size);
    }
  }

  Term unpack(const Term& bytes) const {
    Expansion& node = bytes.node();
    return bits == 8 ? bytes : Term(node, node.apply(UnpackBits(bits, DataType::uint8), {bytes}));
  }

  /// The same for zero points, whose rows are padded to whole bytes.
  Term unpack_like(const Term& bytes, const Term& scales) const {
    return slice_axis(unpack(bytes), -1, 0, size_along(scales, -1));
  }

  int default_zero_point() const { return 1 << (bits - 1); }

  std::int64_t bits;
  std::int64_t block_size;
};

/// A float matrix, from operands with a row for each of its columns. Of constants, that is work for
/// the load stage.
Term dequantize_matrix(const Packing& packing, std::int64_t depth, const Term& numbers,
                       const Term& scales, const Term& zero_points) {
  const Term blocks = split_axis(packing.unpack(numbers), 1, size_along(scales, 1));
  const Term padded =
      (blocks.to(scales.dtype()) - insert_axes(zero_points, {2}).to(scales.dtype())) *
      insert_axes(scales, {2});
  return permute_axes(slice_axis(merge_axes(padded, 1), 1, 0, depth), {1, 0});
}

void expand_packed_matmul(Expansion& node) {
  refuse_inputs(node, {{4, "g_idx"}});
  refuse_flags(node, {"weight_prepacked"});

  // It allows narrower activations, and never requires them.
  node.definition().ignore({"accuracy_level"});

  const Packing packing(node.definition());
  const auto depth = node.definition().required<std::int64_t>("K");
  const auto columns = node.definition().required<std::int64_t>("N");
  const Term input(node, node.input(0));

  // Files hold these with various shapes, of which only the first axis and the order are fixed.
  const auto by_column = [&](std::size_t index) {
    return Term(node, node.apply("Reshape", {node.input(index), node.integers({columns, -1})}));
  };
  const Term blocks = (size_list(node, {depth}) + (packing.block_size - 1)) / packing.block_size;
  const Term scales = expect_shape(by_column(2), "scales", {columns, blocks});

  const Term numbers =
      expect_shape(by_column(1), "B", {columns, blocks * packing.block_size * packing.bits / 8});
  if (numbers.dtype() != DataType::uint8) {
    fail<ModelError>("B must hold uint8, but holds {}", numbers.dtype());
  }

  Term zero_points = repeat_to(numbers.like(packing.default_zero_point()), {columns, blocks});
  if (node.optional_input(3) != nullptr) {
    const Term given = by_column(3);
    const Term unpacked =
        given.dtype() == DataType::uint8 ? packing.unpack_like(given, scales) : given;
    zero_points = expect_shape(unpacked, "zero_points", {columns, blocks});
  }

  const BlockFormat format{packing.bits, packing.block_size};
  const bool stays_packed = input.dtype() == DataType::float32 &&
                            zero_points.dtype() == DataType::uint8 &&
                            format.block_size % format.numbers_per_word() == 0;

  const Term product =
      stays_packed
          ? multiply_by_blocks(input, format, depth, numbers, scales, zero_points)
          : Term(node, node.apply("MatMul", {input, dequantize_matrix(packing, depth, numbers,
                                                                      scales, zero_points)}));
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

/// The quantization rewrite gathers first, so the table stays as small as it is in the file.
void expand_packed_gather(Expansion& node) {
  const Packing packing(node.definition());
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
