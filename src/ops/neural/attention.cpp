#include "ops/neural/attention.h"

#include "ops/math/matmul.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

constexpr std::size_t first_score_operand = 3;

Layout transposed_matrices(const Layout& layout) {
  Layout view = layout;
  std::swap(view.shape[view.rank() - 2], view.shape.back());
  std::swap(view.strides[view.rank() - 2], view.strides.back());
  return view;
}

}  // namespace

std::string FusedAttention::describe() const {
  return fmt::format("{} {}", parameters_.scale, to_string(parameters_.scores));
}

void FusedAttention::infer(Inference& rule) const {
  rule.set_type(DataType::float32);

  Dims scores = matrix_product_shape(rule.shape(0), rule.shape(1));
  for (std::size_t index = first_score_operand; index < rule.input_count(); ++index) {
    scores = broadcast(scores, rule.shape(index));
  }
  rule.set_shape(matrix_product_shape(scores, rule.shape(2)));
  rule.set_depth({2, scores.back()});

  rule.link_broadcast_axes(0, 1);
  rule.link_broadcast_axes(1, 2);
  rule.link_broadcast_axes(2, 2);
  for (std::size_t index = first_score_operand; index < rule.input_count(); ++index) {
    rule.link_broadcast_axes(index, 1);
  }
}

void FusedAttention::convert(Conversion& node, Emitter& emit) const {
  std::vector<TensorHandle> operands = node.inputs();
  TensorHandle& key = operands[1];
  key = emit.view(key, emit.apply<&transposed_matrices>("transpose", key.layout));

  node.set_output(emit.launch(attention_primitive, parameters_, operands, node.output_shape()));
}

void register_attention(Registrar& registrar) {
  registrar.add_internal<FusedAttention>();
}

}  // namespace headrace
