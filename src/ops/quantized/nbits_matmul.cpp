#include "ops/quantized/nbits_matmul.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/elements.h"
#include "lowering/emit/conversion.h"
#include "ops/tensor/bit_packing.h"
#include "primitives/grouped_matmul.h"

namespace headrace {
namespace {

Layout packed_shape(const Layout& scales, const std::int64_t& bytes_per_block) {
  Shape shape = scales.shape;
  shape.back() *= bytes_per_block;
  return Layout::dense(DataType::uint8, shape);
}

/// From a node's inputs 1 to 3. Equal weights are packed once, whichever nodes read them.
TensorHandle pack_blocks(const BlockFormat& format, const Conversion& node, Emitter& emit) {
  const Handle<Layout> packed = emit.apply<&packed_shape>("packed_shape", node.input(2).shape,
                                                          emit.constant(format.bytes_per_block()));

  std::vector operands = {emit.dense(node.input(1)), node.input(2)};
  if (format.has_zero_points) {
    operands.push_back(node.input(3));
  }
  return emit.launch(pack_blocks_primitive, format, operands, packed);
}

bool quantizes_rows(const BlockFormat& format, RowPrecision precision, Emitter& emit) {
  return (precision == RowPrecision::int8 || emit.precision() == DataType::int8) &&
         format.block_size % quantized_row_block == 0 && emit.device().has_fast_integer_products();
}

/// Inputs: the rows, the numbers, their scales and optional zero points, then the epilogue's
/// operands.
class NBitsMatMul final : public Operation, public TakesEpilogue {
 public:
  static constexpr std::string_view type_name = "NBitsMatMul";

  NBitsMatMul(const NBitsMatMulParameters& parameters, std::int64_t depth, RowPrecision precision)
      : parameters_(parameters), depth_(depth), precision_(precision) {}

  auto identity() const {
    return std::tie(parameters_.format, parameters_.epilogue, depth_, precision_);
  }

  void infer(Inference& rule) const override {
    rule.require_float32(0);
    rule.require_same_type(0, 2);
    rule.set_type(DataType::float32);
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape = rule.shape(0);
    if (shape.empty()) {
      fail<InputError>("a scalar cannot be multiplied as a matrix");
    }
    const bool is_depth_known = shape.back() == depth_;
    require_equal(shape.back(), depth_, "the inner sizes");

    shape.back() = rule.shape(2)[0];
    rule.set_shape(shape);
    rule.set_depth({depth_});
    rule.link_broadcast_axes(0, 1);
    infer_epilogue(rule, first_epilogue_operand);
    rule.prove(is_depth_known && rule.surely_broadcast(first_epilogue_operand));
  }

  void convert(Conversion& node, Emitter& emit) const override {
    std::vector operands = {emit.dense(node.input(0)), pack_blocks(parameters_.format, node, emit)};
    std::ranges::copy(node.inputs(first_epilogue_operand), std::back_inserter(operands));

    const bool quantizes = quantizes_rows(parameters_.format, precision_, emit);
    node.set_output(
        emit.launch(quantizes ? quantizing_nbits_matmul_primitive : nbits_matmul_primitive,
                    parameters_, operands, node.output_shape()));
  }

  const Operator* with_epilogue(Graph& graph, const Node& /*node*/,
                                const PointwiseProgram& epilogue) const override {
    return parameters_.epilogue.instruction_count == 0
               ? graph.intern(NBitsMatMul({parameters_.format, epilogue}, depth_, precision_))
               : nullptr;
  }

 private:
  static constexpr std::size_t first_epilogue_operand = 4;

  NBitsMatMulParameters parameters_;
  std::int64_t depth_;
  RowPrecision precision_;
};

/// Inputs: sorted rows, the weights of all groups as for `NBitsMatMul`, and each row's group. The
/// expansion has checked their shapes.
class GroupedNBitsMatMul final : public Operation {
 public:
  static constexpr std::string_view type_name = "GroupedNBitsMatMul";

  GroupedNBitsMatMul(const BlockFormat& format, RowPrecision precision)
      : format_(format), precision_(precision) {}

  auto identity() const { return std::tie(format_, precision_); }

  void infer(Inference& rule) const override {
    rule.require_float32(0);
    rule.set_facts({.dtype = DataType::float32, .shape = Dims{rule.shape(0)[0], rule.shape(2)[1]}});
    rule.set_depth({rule.shape(0)[1]});
  }

  void convert(Conversion& node, Emitter& emit) const override {
    node.set_output(emit.launch(
        quantizes_rows(format_, precision_, emit) ? grouped_quantizing_nbits_matmul_primitive
                                                  : grouped_nbits_matmul_primitive,
        {format_},
        {emit.dense(node.input(0)), pack_blocks(format_, node, emit), emit.dense(node.input(4))},
        node.output_shape()));
  }

 private:
  BlockFormat format_;
  RowPrecision precision_;
};

/// Inputs: the indices, then the weights as for `NBitsMatMul`.
class NBitsGather final : public Operation {
 public:
  static constexpr std::string_view type_name = "NBitsGather";

  NBitsGather(const BlockFormat& format, std::int64_t depth) : format_(format), depth_(depth) {}

  auto identity() const { return std::tie(format_, depth_); }

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::int32, DataType::int64});
    rule.set_type(DataType::float32);
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape = rule.shape(0);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      rule.link_axis(0, axis, axis);
    }
    shape.push_back(depth_);
    rule.set_shape(shape);
    rule.prove();
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const std::int64_t columns = (*node.node().inputs[2]->facts.shape)[0].value();
    node.set_output(emit.launch(nbits_gather_primitive, {format_, columns},
                                {pack_blocks(format_, node, emit), emit.dense(node.input(0))},
                                node.output_shape()));
  }

 private:
  BlockFormat format_;
  std::int64_t depth_;
};

}  // namespace

void check_weight_bits(std::int64_t bits) {
  if (bits != 2 && bits != 4 && bits != 8) {
    fail<UnsupportedError>("weights of {} bits are not supported", bits);
  }
}

Term unpack_numbers(const Term& bytes, std::int64_t bits) {
  Expansion& node = bytes.node();
  return bits == 8 ? bytes : Term(node, node.apply(UnpackBits(bits, DataType::uint8), {bytes}));
}

RowPrecision row_precision(const Definition& definition) {
  // The levels between allow floats of 16 bits, and none requires anything.
  return definition.integer("accuracy_level", 0) == 4 ? RowPrecision::int8 : RowPrecision::float32;
}

Term multiply_by_blocks(const Term& input, const BlockWeights& weights, RowPrecision precision) {
  Expansion& node = input.node();
  return {node, node.apply(NBitsMatMul({weights.format}, weights.depth, precision),
                           {input, weights.numbers, weights.scales, weights.zero_points})};
}

Term multiply_groups_by_blocks(const Term& rows, const Term& groups, const BlockWeights& weights,
                               RowPrecision precision) {
  Expansion& node = rows.node();
  return {node, node.apply(GroupedNBitsMatMul(weights.format, precision),
                           {rows, weights.numbers, weights.scales, weights.zero_points, groups})};
}

Term gather_from_blocks(const Term& indices, const BlockWeights& weights) {
  Expansion& node = indices.node();
  return {node, node.apply(NBitsGather(weights.format, weights.depth),
                           {indices, weights.numbers, weights.scales, weights.zero_points})};
}

}  // namespace headrace
