#include "ops/neural/attention.h"

#include "ops/math/matmul.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

enum Operand : std::uint8_t { query, key, value, first_score_operand };

Layout transposed_matrices(const Layout& layout) {
  Layout view = layout;
  std::swap(view.shape[view.rank() - 2], view.shape.back());
  std::swap(view.strides[view.rank() - 2], view.strides.back());
  return view;
}

/// A view in which the axis of the heads, if there is one, is cut in two as it is in `grouped`.
Layout split_like(const Layout& layout, const Layout& grouped) {
  if (layout.rank() < 3) {
    return layout;
  }

  const std::size_t heads = layout.rank() - 3;
  const std::int64_t key_heads = grouped.shape[grouped.rank() - 4];
  const std::int64_t group = grouped.shape[grouped.rank() - 3];

  // Either side may have a single head that serves all of the other's.
  Shape shape(layout.shape.begin(), layout.shape.begin() + heads);
  const bool is_cut = layout.shape[heads] == key_heads * group;
  shape.push_back(is_cut ? key_heads : layout.shape[heads]);
  shape.push_back(is_cut ? group : 1);
  shape.push_back(layout.shape[heads + 1]);
  shape.push_back(layout.shape[heads + 2]);
  return reshaped(layout, shape).value();
}

}  // namespace

Dims with_groups_merged(const Dims& shape) {
  const std::size_t group = shape.size() - 3;

  Dims merged = axes_of(shape, 0, group);
  merged.back() = merged.back() * shape[group];
  merged.push_back(shape[group + 1]);
  merged.push_back(shape[group + 2]);
  return merged;
}

std::string FusedAttention::describe() const {
  return fmt::format("{} {}{}{}", parameters_.scale, to_string(parameters_.scores),
                     parameters_.zeroes_nan_weights ? ", zero for NaN" : "",
                     form_ == Form::grouped ? ", grouped" : "");
}

void FusedAttention::infer(Inference& rule) const {
  rule.set_type(DataType::float32);

  Dims keys = rule.shape(key);
  Dims values = rule.shape(value);
  if (form_ == Form::grouped) {
    keys = with_groups_merged(keys);
    values = with_groups_merged(values);
    std::swap(keys[keys.size() - 2], keys.back());
  }

  Dims scores = matrix_product_shape(rule.shape(query), keys);
  for (std::size_t index = first_score_operand; index < rule.input_count(); ++index) {
    scores = broadcast(scores, rule.shape(index));
  }
  const Dims shape = matrix_product_shape(scores, values);
  rule.set_shape(shape);
  rule.set_depth({2, scores.back()});

  const auto link = [&](std::size_t input, std::size_t rank, std::size_t mixed) {
    for (std::size_t axis = 0; axis + mixed < rank; ++axis) {
      // Grouped heads do not match the result's one to one.
      if (form_ == Form::plain || axis + 3 != rank) {
        rule.link_axis(input, axis, shape.size() - rank + axis);
      }
    }
  };

  link(query, rule.shape(query).size(), 1);
  link(key, keys.size(), 2);
  link(value, values.size(), 2);
  for (std::size_t index = first_score_operand; index < rule.input_count(); ++index) {
    link(index, rule.shape(index).size(), 1);
  }
}

void FusedAttention::convert(Conversion& node, Emitter& emit) const {
  if (form_ == Form::grouped) {
    convert_grouped(node, emit);
    return;
  }

  std::vector<TensorHandle> operands = node.inputs();
  TensorHandle& keys = operands[key];
  keys = emit.view(keys, emit.apply<&transposed_matrices>("transpose", keys.layout));

  node.set_output(emit.launch(attention_primitive, parameters_, operands, node.output_shape()));
}

void FusedAttention::convert_grouped(Conversion& node, Emitter& emit) const {
  const auto split = [&](Handle<Layout> layout) {
    return emit.apply<&split_like>("split_heads", layout, node.input(key).shape);
  };

  std::vector<TensorHandle> operands = node.inputs();
  for (std::size_t index = 0; index < operands.size(); ++index) {
    if (index != key && index != value) {
      operands[index] = emit.view(operands[index], split(operands[index].layout));
    }
  }

  const TensorHandle result =
      emit.launch(attention_primitive, parameters_, operands, split(node.output_shape()));
  node.set_output(emit.reshape(result, node.output_shape()));
}

void register_attention(Registrar& registrar) {
  registrar.add_internal<FusedAttention>();
}

}  // namespace headrace
