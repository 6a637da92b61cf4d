#include "ops/quantized/nbits_matmul.h"

#include "lowering/emit/conversion.h"

namespace headrace {
namespace {

Layout packed_shape(const Layout& scales, const std::int64_t& bytes_per_block) {
  return Layout::dense(DataType::uint8, {scales.shape[0], scales.shape[1] * bytes_per_block});
}

/// Inputs: the rows, the numbers, their scales and zero points, then the epilogue's operands.
class NBitsMatMul final : public Operation, public TakesEpilogue {
 public:
  static constexpr std::string_view type_name = "NBitsMatMul";

  NBitsMatMul(const NBitsMatMulParameters& parameters, std::int64_t depth)
      : parameters_(parameters), depth_(depth) {}

  auto identity() const {
    return std::tie(parameters_.format.bits, parameters_.format.block_size, parameters_.epilogue,
                    depth_);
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
    const Handle<Layout> packed = emit.apply<&packed_shape>(
        "packed_shape", node.input(2).shape, emit.constant(parameters_.format.bytes_per_block()));

    std::vector<TensorHandle> operands = {
        emit.dense(node.input(0)),
        emit.launch(pack_blocks_primitive, parameters_.format,
                    {emit.dense(node.input(1)), node.input(2), node.input(3)}, packed)};
    std::ranges::copy(node.inputs(first_epilogue_operand), std::back_inserter(operands));

    node.set_output(
        emit.launch(nbits_matmul_primitive, parameters_, operands, node.output_shape()));
  }

  const Operator* with_epilogue(Graph& graph, const Node& /*node*/,
                                const PointwiseProgram& epilogue) const override {
    return parameters_.epilogue.instruction_count == 0
               ? graph.intern(NBitsMatMul({parameters_.format, epilogue}, depth_))
               : nullptr;
  }

 private:
  static constexpr std::size_t first_epilogue_operand = 4;

  NBitsMatMulParameters parameters_;
  std::int64_t depth_;
};

}  // namespace

Term multiply_by_blocks(const Term& input, const BlockFormat& format, std::int64_t depth,
                        const Term& numbers, const Term& scales, const Term& zero_points) {
  Expansion& node = input.node();
  return {node, node.apply(NBitsMatMul({format}, depth), {input, numbers, scales, zero_points})};
}

}  // namespace headrace
