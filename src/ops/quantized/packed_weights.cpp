#include "base/elements.h"
#include "ops/quantized/nbits_matmul.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"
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

  /// Gives each number along the last axis a byte of its own. The low bits come first.
  Term unpack(const Term& bytes) const {
    if (bits == 8) {
      return bytes;
    }

    Integers shifts;
    for (std::int64_t shift = 0; shift < 8; shift += bits) {
      shifts.push_back(shift);
    }

    Value* places =
        bytes.node().constant(make_tensor(DataType::uint8, {std::ssize(shifts)}, shifts));
    const Term shifted = insert_axes(bytes, {-1}).then(Function::shift_right, places);
    return merge_axes(shifted.then(Function::bitwise_and, (1 << bits) - 1), -2);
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

/// Only what is gathered is dequantized, so the table stays as small as it is in the file.
void expand_packed_gather(Expansion& node) {
  const Definition& definition = node.definition();
  const Packing packing(definition);
  const Term table(node, node.exact_input(0));
  const Term scales(node, node.exact_input(2));
  if (!table.facts().shape) {
    fail<UnsupportedError>("data of unknown rank is not supported");
  }

  const std::size_t rank = table.facts().shape->size();
  const auto axis_from = [&](std::string_view name, std::int64_t fallback) {
    return static_cast<std::int64_t>(resolve_axis(definition.integer(name, fallback), rank));
  };
  const std::int64_t gathered = axis_from("gather_axis", 0);
  const std::int64_t blocked = axis_from("quantize_axis", 1);

  const bool is_packed = table.dtype() == DataType::uint8;
  if (is_packed && (gathered != 0 || rank < 2)) {
    fail<ModelError>("uint8 data must be gathered along the first of several axes");
  }

  const auto gather = [&](const Term& term) { return take_along(term, gathered, node.input(1)); };
  const auto dequantize = [&](const auto& choose, std::int64_t axis) {
    std::vector<Value*> inputs = {is_packed ? packing.unpack(choose(table)) : choose(table),
                                  choose(scales)};
    if (Value* given = node.optional_input(3)) {
      const Term zero_points = choose(Term(node, given));
      inputs.push_back(is_packed ? packing.unpack_like(zero_points, scales) : zero_points);
    } else if (is_packed) {
      inputs.push_back(table.like(packing.default_zero_point()));
    }
    return Term(node, node.apply("DequantizeLinear", inputs,
                                 {{"axis", axis}, {"block_size", packing.block_size}}));
  };

  if (blocked == gathered) {
    node.set_output(gather(dequantize(std::identity(), blocked)));
  } else {
    // The indices may have any rank, so an axis after theirs is counted from the end.
    node.set_output(dequantize(
        gather, blocked < gathered ? blocked : blocked - static_cast<std::int64_t>(rank)));
  }
}

}  // namespace

void register_packed_weights(Registrar& registrar) {
  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.add_expansion("GatherBlockQuantized", 1, &expand_packed_gather);
  microsoft.add_expansion("MatMulNBits", 1, &expand_packed_matmul);
}

}  // namespace headrace
