#include "ops/tensor/ragged.h"

#include "lowering/emit/ragged_scope.h"
#include "primitives/ragged.h"

namespace headrace {
namespace {

void infer_moved_rows(Inference& rule) {
  rule.set_type(rule.dtype(0));
  if (!rule.has_ranks()) {
    return;
  }

  const Dims& shape = rule.shape(0);
  const Dims& table = rule.shape(1);
  const Dim tokens = table[1] - RaggedRows::header;
  require_equal(shape[0], table[0], "the numbers of samples");
  require_equal(shape[1], tokens, "the numbers of tokens");

  rule.set_shape(shape);
  rule.prove(shape[0] == table[0] && shape[1] == tokens);
  rule.link_axis(0, 0, 0);
  rule.link_axis(1, 0, 0);
}

Layout with_flat_rows(const Layout& shape) {
  const Shape row(shape.shape.begin() + 2, shape.shape.end());
  return Layout::dense(shape.dtype, {shape.shape[0], shape.shape[1], element_count(row)});
}

void move_rows(const Primitive<NoParameters>& primitive, const TensorHandle& tensor,
               Conversion& node, Emitter& emit) {
  const Handle<Layout> flat = emit.apply<&with_flat_rows>("flat_rows", tensor.shape);
  node.set_output(emit.launch(primitive, {},
                              {emit.reshape(tensor, flat), emit.dense(node.input(1))},
                              node.output_shape(), flat));
}

}  // namespace

void FindRows::infer(Inference& rule) const {
  rule.require_type(0, {DataType::boolean});
  rule.set_type(DataType::int64);
  if (!rule.has_ranks()) {
    return;
  }

  const Dims& live = rule.shape(0);
  require_rank(live, 2, "the live tokens");
  rule.set_shape({live[0], live[1] + RaggedRows::header});
  rule.prove();

  // A slice of a batch gets a table of its own, and packs its own rows.
  rule.link_axis(0, 0, 0);
  rule.mark_row_table();
}

void FindRows::convert(Conversion& node, Emitter& emit) const {
  // Even for a constant mask, so that all its readers are of one stage, and are sliced together.
  node.set_outputs(emit.launch(
      emit.kernel_for(find_rows_primitive), emit.constant(NoParameters()).id, {node.input(0)},
      dense_tensors(node.output_shapes()), {.earliest_stage = Stage::run}));
}

void PackRows::infer(Inference& rule) const {
  infer_moved_rows(rule);
}

void PackRows::convert(Conversion& node, Emitter& emit) const {
  move_rows(pack_rows_primitive, node.input(0), node, emit);
}

void UnpackRows::infer(Inference& rule) const {
  infer_moved_rows(rule);
}

void UnpackRows::convert(Conversion& node, Emitter& emit) const {
  move_rows(unpack_rows_primitive, emit.dense(node.input(0)), node, emit);
}

void Ragged::infer(Inference& rule) const {
  const std::size_t table = is_packed_.size();
  Inference inner_rule = rule.with_first_inputs(table);
  inner_.operation->infer(inner_rule);

  if (const std::optional<Dims>& shape = rule.output().shape; shape && rule.has_ranks()) {
    const bool is_per_sample = (*shape)[0] == rule.shape(table)[0];
    rule.link({table, 0, 0, is_per_sample ? AxisLink::Kind::same : AxisLink::Kind::regrouped});
  }
}

void Ragged::convert(Conversion& node, Emitter& emit) const {
  RaggedScope scope(emit, node.input(is_packed_.size()), rows_lead_);
  for (std::size_t index = 0; index < is_packed_.size(); ++index) {
    if (is_packed_[index]) {
      scope.mark_packed(node.input(index).data);
    }
  }

  Node plain = node.node();
  plain.op = &inner_;
  plain.inputs.pop_back();
  std::vector<LoweredValue> inputs = node.lowered_inputs();
  inputs.pop_back();

  Conversion inner(plain, std::move(inputs), emit, {.output_shapes = node.output_shapes()});
  inner.convert(Place::host);
  for (std::size_t index = 0; index < node.output_count(); ++index) {
    node.set_output(std::get<TensorHandle>(inner.output(index)), index);
  }
}

}  // namespace headrace
