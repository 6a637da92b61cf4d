#include "ops/neural/attention.h"

#include "base/splice.h"
#include "lowering/emit/ragged_scope.h"
#include "ops/math/matmul.h"
#include "primitives/ragged.h"

namespace headrace {
namespace {

enum Operand : std::uint8_t { query, key, value, first_score_operand };

constexpr std::size_t source_count = 2;

Layout transposed_matrices(const Layout& layout) {
  Layout view = layout;
  std::swap(view.shape[view.rank() - 2], view.shape.back());
  std::swap(view.strides[view.rank() - 2], view.strides.back());
  return view;
}

TensorHandle transpose(const TensorHandle& tensor, Emitter& emit) {
  return emit.view(tensor, emit.apply<&transposed_matrices>("transpose", tensor.layout));
}

std::int64_t group_size(const Layout& source) {
  return source.shape[source.rank() - 3];
}

/// A view in which the axis of the heads is two: the groups, and their members. Heads that cannot
/// be cut so, such as one that broadcasts, each make a group of their own.
Layout split_heads(const Layout& layout, const std::int64_t& group) {
  if (layout.rank() < 3) {
    return layout;
  }

  const std::size_t heads = layout.rank() - 3;
  const std::int64_t members = group > 0 && layout.shape[heads] % group == 0 ? group : 1;

  return reshaped(layout, spliced(layout.shape, heads, 1, {layout.shape[heads] / members, members}))
      .value();
}

Layout split_shape(const Layout& shape, const std::int64_t& group, const bool& transposes) {
  const Layout split = split_heads(transposes ? transposed_matrices(shape) : shape, group);
  return Layout::dense(split.dtype, split.shape);
}

bool is_transposed_view(const Value* value) {
  const Node* node = value->producer;
  while (node != nullptr && node->findings.is_view && node->op->type != "Transpose") {
    node = node->inputs[0]->producer;
  }
  return node != nullptr && node->findings.is_view;
}

Layout without_repeats(const Layout& layout) {
  Layout view = layout;
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    view.shape[axis] =
        view.strides[axis] == 0 ? std::min<std::int64_t>(view.shape[axis], 1) : view.shape[axis];
  }
  return view;
}

/// A bias for relative positions is gathered as [queries, keys, heads]. Reading it across the heads
/// took 40% of MPNet's attention, while all layers and samples share one copy.
std::vector<TensorHandle> with_dense_score_operands(const Conversion& node, std::size_t end,
                                                    Emitter& emit) {
  std::vector<TensorHandle> operands = node.inputs();
  operands.resize(end);

  for (std::size_t index = first_score_operand; index < end; ++index) {
    if (TensorHandle& operand = operands[index]; is_transposed_view(node.node().inputs[index])) {
      operand = emit.with_dense_rows(
          emit.view(operand, emit.apply<&without_repeats>("without_repeats", operand.layout)));
    }
  }
  return operands;
}

/// Requires [samples, heads..., tokens, columns], with the sizes of the table and the result's
/// rank.
void require_ragged(const Layout& operand, const Layout& result, const Layout& table) {
  const auto fits = [&](const Layout& layout) {
    return layout.rank() >= 3 && layout.shape[0] == table.shape[0] &&
           layout.shape[layout.rank() - 2] == table.shape[1] - RaggedRows::header;
  };
  if (!fits(operand) || !fits(result) || operand.rank() != result.rank()) {
    fail<InputError>("an operand of the shape {} and a result of {} do not have the mask's tokens",
                     to_string(operand.shape), to_string(result.shape));
  }
}

/// The view [samples, tokens, heads..., columns].
Layout tokens_before_heads(const Layout& layout) {
  Layout view = layout;
  std::rotate(view.shape.begin() + 1, view.shape.end() - 2, view.shape.end() - 1);
  std::rotate(view.strides.begin() + 1, view.strides.end() - 2, view.strides.end() - 1);
  return view;
}

Layout samples_and_tokens_merged(const Layout& shape) {
  return Layout::dense(shape.dtype, spliced(shape.shape, 0, 2, {shape.shape[0] * shape.shape[1]}));
}

/// Undoes both.
Layout heads_before_tokens(const Layout& merged, const Layout& shape) {
  Layout view = reshaped(merged, tokens_before_heads(shape).shape).value();
  std::rotate(view.strides.begin() + 1, view.strides.begin() + 2, view.strides.end() - 1);
  view.shape = shape.shape;
  return view;
}

/// A sample's packed rows may begin in one of the capacity's samples and end in the next. Those of
/// a projection are evenly spaced across that border, and others are copied.
TensorHandle with_even_rows(const TensorHandle& heads, Emitter& emit) {
  const TensorHandle tokens =
      emit.view(heads, emit.apply<&tokens_before_heads>("tokens_first", heads.layout));
  const TensorHandle rows =
      emit.reshape(tokens, emit.apply<&samples_and_tokens_merged>("merge_rows", tokens.shape));
  return {heads.shape, emit.apply<&heads_before_tokens>("heads_first", rows.layout, heads.shape),
          rows.data};
}

/// The sources' batch axes need not be the result's. The first is, if it is not that of the heads
/// and the reshapes keep it.
void link_samples_of_groups(Inference& rule) {
  const std::size_t rank = rule.output().shape->size();
  const std::size_t first_source = rule.input_count() - source_count;
  const auto keeps_samples = [&](std::size_t source, Operand operand) {
    return rule.shape(operand).size() == rank && rule.shape(source)[0] == rule.shape(operand)[0];
  };

  if (rank > 3 && keeps_samples(first_source, key) && keeps_samples(first_source + 1, value)) {
    for (std::size_t index = 0; index < rule.input_count(); ++index) {
      if (rule.shape(index).size() >= rank) {
        rule.link_axis(index, 0, 0);
      }
    }
  }
}

}  // namespace

void FusedAttention::infer(Inference& rule) const {
  const std::size_t operand_count = rule.input_count() - (groups_ ? source_count : 0);
  rule.set_type(DataType::float32);

  Dims scores = matrix_product_shape(rule.shape(query), rule.shape(key));
  for (std::size_t index = first_score_operand; index < operand_count; ++index) {
    scores = broadcast(scores, rule.shape(index));
  }
  rule.set_shape(matrix_product_shape(scores, rule.shape(value)));
  rule.set_depth({2, scores.back()});

  for (std::size_t index = 0; index < operand_count; ++index) {
    const bool is_per_key = index == key || index == value;
    const std::size_t rank = rule.shape(index).size();

    if (!groups_) {
      rule.link_broadcast_axes(index, is_per_key ? 2 : 1);
    } else if (!is_per_key && rank >= 2) {
      rule.link_axis(index, rank - 2, rule.output().shape->size() - 2);
    }
  }

  if (groups_) {
    link_samples_of_groups(rule);
  }
}

std::span<Value* const> FusedAttention::score_operands(const Node& node) const {
  return std::span(node.inputs).subspan(first_score_operand, parameters_.scores.input_count - 1);
}

std::optional<std::size_t> FusedAttention::key_axis(const Node& node, std::size_t input) const {
  const auto axis = [&](bool is_last) {
    return node.inputs[input]->facts.shape->size() - (is_last ? 1 : 2);
  };

  if (input == key || input == value) {
    return axis(input == key);
  }
  if (!groups_ || input + source_count < node.inputs.size()) {
    return std::nullopt;
  }
  return axis(input + 1 == node.inputs.size() ? groups_->transposes_value
                                              : !groups_->transposes_key);
}

void FusedAttention::convert(Conversion& node, Emitter& emit) const {
  const std::vector<TensorHandle> operands =
      with_dense_score_operands(node, node.input_count() - (groups_ ? source_count : 0), emit);
  node.set_output(groups_ ? attend_by_groups(operands, node, emit)
                          : attend(operands, node.output_shape(), emit));
}

TensorHandle FusedAttention::attend(std::vector<TensorHandle> operands, Handle<Layout> shape,
                                    Emitter& emit) const {
  operands[key] = transpose(operands[key], emit);

  AttentionParameters parameters = parameters_;
  parameters.precision = emit.precision();

  const RaggedScope* ragged = emit.ragged_scope();
  if (ragged == nullptr) {
    return emit.launch(attention_primitive, parameters, operands, shape);
  }

  for (const Operand operand : {query, key, value}) {
    emit.check<&require_ragged>("is_ragged", operands[operand].shape, shape, ragged->rows().shape);
    operands[operand] = with_even_rows(operands[operand], emit);
  }
  operands.insert(operands.begin() + first_score_operand, ragged->rows());
  return emit.launch(ragged_attention_primitive, parameters, operands, shape);
}

TensorHandle FusedAttention::attend_by_groups(std::vector<TensorHandle> operands,
                                              const Conversion& node, Emitter& emit) const {
  const TensorHandle& key_source = node.input(operands.size());
  const TensorHandle& value_source = node.input(operands.size() + 1);
  const auto group = emit.apply<&group_size>("group_size", key_source.shape);

  const auto split = [&](Handle<Layout> shape, bool transposes) {
    return emit.apply<&split_shape>("split_shape", shape, group, emit.constant(transposes));
  };

  // Where the sizes of a call are not those of repeated heads after all, this reshape copies.
  const auto from_source = [&](const TensorHandle& source, Operand operand, bool transposes) {
    const TensorHandle heads = emit.reshape(source, split(operands[operand].shape, transposes));
    return transposes ? transpose(heads, emit) : heads;
  };

  for (std::size_t index = 0; index < operands.size(); ++index) {
    TensorHandle& operand = operands[index];
    if (index == key) {
      operand = from_source(key_source, key, groups_->transposes_key);
    } else if (index == value) {
      operand = from_source(value_source, value, groups_->transposes_value);
    } else {
      operand = emit.view(operand, emit.apply<&split_heads>("split_heads", operand.layout, group));
    }
  }

  const TensorHandle result = attend(operands, split(node.output_shape(), false), emit);
  return emit.reshape(result, node.output_shape());
}

}  // namespace headrace
