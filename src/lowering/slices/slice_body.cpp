#include "lowering/slices/slice_body.h"

#include <set>

#include "base/data_types.h"
#include "lowering/emit/channels_last.h"
#include "lowering/exec_graph/lifetimes.h"
#include "lowering/slices/slice_plan.h"
#include "lowering/slices/slice_rule_builder.h"
#include "primitives/movement.h"
#include "primitives/ragged.h"

namespace headrace {
namespace {

int threads_of(const Buffer& threads) {
  return *reinterpret_cast<const int*>(threads.address);
}

Range span_of(const Buffer& spans, const std::uint32_t& stretch) {
  return reinterpret_cast<const Range*>(spans.address)[stretch];
}

/// It starts where the whole does, since the buffer's address moves from slice to slice.
Layout part_of(Layout whole, const std::size_t& axis, const Range& span) {
  whole.shape[axis] = span.count;
  return whole;
}

Layout shape_of_part(const Layout& whole, const std::size_t& axis, const Range& span) {
  return Layout::dense(whole.dtype, part_of(whole, axis, span).shape);
}

Layout cropped(const Layout& layout, const std::size_t& axis, const Range& held,
               const Range& wanted) {
  Layout view = part_of(layout, axis, wanted);
  view.byte_offset += (wanted.first - held.first) * layout.strides[axis] *
                      static_cast<std::int64_t>(size_of(layout.dtype));
  return view;
}

void count_live_rows(const KernelContext& context) {
  const Shape& shape = context.input<Layout>(0).shape;
  const RaggedRows rows(context.input<Buffer>(1).address, shape[1] - RaggedRows::header);
  *reinterpret_cast<std::int64_t*>(context.output<Buffer>(0).address) = rows.count(shape[0]);
}

/// The first, or null.
const Value* find_row_table(std::span<const CutNode> members) {
  const auto found = std::ranges::find_if(
      members, [](const CutNode& member) { return member.node->findings.gives_row_table; });
  return found == members.end() ? nullptr : found->node->output();
}

/// Memory that a slice reads or writes, and the members between which it is needed.
struct Storage {
  Handle<Layout> whole_shape;
  std::size_t first = 0;
  std::size_t last = 0;
  bool is_written = false;
};

/// What a slice has of a tensor that is cut.
struct Part {
  Handle<Layout> whole_shape;
  std::size_t axis = 0;
  std::uint32_t stretch = 0;
  std::size_t storage = 0;
};

class BodyLowering {
 public:
  BodyLowering(Emitter& emit, ScopeId outer, const PlainRegion& plain)
      : emit_(emit),
        graph_(emit.graph()),
        plain_(plain),
        outer_(outer),
        scope_(graph_.add_closure(outer)),
        rule_({.settings = emit.target().slicing,
               .kind = plain.region.kind,
               .axis = plain.members.front().axis,
               .number = plain.region.number,
               .is_inner = plain.region.is_inner,
               .is_ragged = find_row_table(plain.members) != nullptr,
               .bytes_per_index = plain.region.hints.bytes_per_index,
               .shared_bytes = plain.region.hints.shared_bytes},
              std::ranges::any_of(plain.members, [](const CutNode& member) {
                return member.has_link(AxisLink::Kind::halo);
              })) {}

  Slices lower() {
    graph_.set_origin({});
    spans_ = add_input(/*is_key=*/true).data;
    const Handle<Buffer> threads = add_input(/*is_key=*/true).data;
    graph_.scope(scope_).threads = emit_.apply<&threads_of>("threads", threads);
    graph_.scope(scope_).kind = plain_.region.kind;

    std::vector<const Node*> nodes;
    std::ranges::transform(plain_.members, std::back_inserter(nodes), &CutNode::node);
    outputs_ = find_outputs({nodes.begin(), nodes.end()});
    RegionSlicer inner(emit_, scope_, values_, plain_.region.inner, nodes);

    for (const CutNode& member : plain_.members) {
      inner.add(*member.node, convert(member));
      inner.pass(*member.node);
      ++position_;
    }

    for (const Value* output : outputs_) {
      deliver(output);
    }
    if (const Value* table = find_row_table(plain_.members)) {
      deliver_row_count(table);
    }
    return emit_calls();
  }

 private:
  ExecGraph::Input add_input(bool is_key) {
    return graph_.add_input(is_key, /*is_scalar=*/false, Place::host, scope_);
  }

  Handle<Range> span(std::uint32_t stretch) {
    return emit_.apply<&span_of>("span", spans_, emit_.constant(stretch));
  }

  Handle<Layout> shape_of(const Part& part, std::uint32_t stretch) {
    return emit_.apply<&shape_of_part>("slice_shape", part.whole_shape, emit_.constant(part.axis),
                                       span(stretch));
  }

  TensorHandle crop(const TensorHandle& tensor, const Part& part, std::uint32_t wanted) {
    if (wanted == part.stretch) {
      return tensor;
    }
    return {shape_of(part, wanted),
            emit_.apply<&cropped>("crop", tensor.layout, emit_.constant(part.axis),
                                  span(part.stretch), span(wanted)),
            tensor.data};
  }

  std::size_t add_storage(Handle<Layout> whole_shape, bool is_written) {
    storages_.push_back({whole_shape, position_, position_, is_written});
    return storages_.size() - 1;
  }

  /// A tensor from outside the region becomes an input of the closure when it is first read.
  const std::pair<Part, TensorHandle>& cut_input(const TensorHandle& whole, const AxisLink& link) {
    const std::size_t axis = link.input_axis;
    const auto [entry, is_new] = inputs_.try_emplace({whole.data.id, whole.layout.id, axis});
    auto& [part, tensor] = entry->second;

    if (is_new) {
      part = {whole.shape, axis, rule_.held(whole.shape, axis), add_storage(whole.shape, false)};
      const ExecGraph::Input input = add_input(/*is_key=*/false);
      tensor = {shape_of(part, part.stretch), input.layout, input.data};
      rule_.add_input(whole.layout, axis, part.stretch);
      input_buffers_.push_back(whole.data.id);
    }
    return entry->second;
  }

  /// The part of an input that the member reads, to compute the span of `reader`.
  std::pair<Part, TensorHandle> read(const CutNode& member, const AxisLink& link,
                                     std::uint32_t reader) {
    const ConvertedNode& whole = plain_.converted.at(member.node);
    const Value* value = member.node->inputs[link.input];

    auto [part, tensor] =
        parts_.contains(value)
            ? std::pair(parts_.at(value), std::get<TensorHandle>(values_.at(value)))
            : cut_input(std::get<TensorHandle>(whole.inputs[link.input]), link);
    storages_[part.storage].last = position_;

    if (link.kind == AxisLink::Kind::regrouped) {
      rule_.shared_out(part.whole_shape, part.axis, /*may_broadcast=*/false);
      rule_.shared_out(whole_shape_of(member.node->output()), member.axis, /*may_broadcast=*/false);
    }

    if (rule_.has_halos()) {
      const bool has_halo = link.kind == AxisLink::Kind::halo;
      tensor = crop(tensor, part,
                    rule_.add_read(reader, part.stretch, has_halo ? whole.halo : std::nullopt));
    }
    return {part, tensor};
  }

  void share(const Node& node, std::size_t input) {
    const auto* tensor = std::get_if<TensorHandle>(&plain_.converted.at(&node).inputs[input]);

    // Of a table that it gathers from, a slice reads only a little.
    const bool is_table = node.op->type == "Gather" && input == 0;
    if (tensor != nullptr && !is_table && shared_.insert(tensor->data.id).second) {
      rule_.add_shared(tensor->shape);
    }
  }

  Handle<Layout> whole_shape_of(const Value* value) const {
    return std::get<TensorHandle>(plain_.values.at(value)).shape;
  }

  ConvertedNode convert(const CutNode& member) {
    const Node& node = *member.node;
    const ConvertedNode& whole = plain_.converted.at(&node);
    graph_.set_origin(whole.origin);

    const std::uint32_t stretch = rule_.held(whole_shape_of(node.output()), member.axis);
    std::vector<LoweredValue> inputs = whole.inputs;
    std::optional<std::size_t> viewed_storage;

    for (std::size_t index = 0; index < inputs.size(); ++index) {
      if (const AxisLink* link = member.link_from(index)) {
        const auto [part, tensor] = read(member, *link, stretch);
        inputs[index] = tensor;
        viewed_storage = node.findings.is_view ? std::optional(part.storage) : std::nullopt;
      } else {
        share(node, index);
      }
    }

    Conversion::Repeat repeat{.halo = whole.halo};
    if (member.has_link(AxisLink::Kind::halo)) {
      repeat.rows = span(stretch);
    }
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      const Handle<Layout> shape = whole_shape_of(node.outputs[index]);
      const Part part{shape, member.axis_of(index).value(), stretch,
                      viewed_storage ? *viewed_storage : add_storage(shape, true)};
      parts_.try_emplace(node.outputs[index], part);
      repeat.output_shapes.push_back(shape_of(part, stretch));
    }

    Conversion conversion(node, inputs, emit_, std::move(repeat));
    conversion.convert(Place::host);
    record(conversion);
    return {.inputs = std::move(inputs), .halo = conversion.halo(), .origin = whole.origin};
  }

  /// How the slices together store a value that leaves the region. One that leaves the graph too is
  /// dense, so that they can fill the caller's memory.
  Handle<Layout> whole_layout_of(const Value* value) {
    const auto& plain = std::get<TensorHandle>(plain_.values.at(value));
    return value->is_output ? plain.shape : layout_like(emit_, plain.shape, {&plain, 1});
  }

  void record(const Conversion& conversion) {
    const Node& node = conversion.node();
    NodeLayouts<ValueId> member{node.origins.empty() ? node.op->type : node.origins[0]->name};
    for (const TensorHandle& input : conversion.inputs()) {
      if (!input.is_left_out()) {
        member.inputs.push_back(input.layout.id);
      }
    }

    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      values_.try_emplace(node.outputs[index], conversion.output(index));
      member.outputs.push_back(std::get<TensorHandle>(conversion.output(index)).layout.id);
    }
    graph_.scope(scope_).members.push_back(std::move(member));
  }

  std::vector<const Value*> find_outputs(const std::set<const Node*>& nodes) const {
    const auto reads_outside = [&](const Node* user) {
      return !nodes.contains(user) && !user->op->operation->reads_only_shapes();
    };

    std::vector<const Value*> outputs;
    for (const CutNode& member : plain_.members) {
      std::ranges::copy_if(member.node->outputs, std::back_inserter(outputs), [&](Value* value) {
        return value->is_output || std::ranges::any_of(value->users, reads_outside);
      });
    }
    return outputs;
  }

  /// Puts the slice's share in its place in the whole. Where it can, the producer writes there.
  void deliver(const Value* value) {
    const Part& part = parts_.at(value);
    storages_[part.storage].last = position_ - 1;
    graph_.set_origin(plain_.converted.at(value->producer).origin);

    const std::uint32_t share = rule_.add_delivery(part.stretch);
    const TensorHandle source = crop(std::get<TensorHandle>(values_.at(value)), part, share);
    const Handle<Layout> whole = whole_layout_of(value);
    const Handle<Layout> place =
        emit_.apply<&part_of>("slice_layout", whole, emit_.constant(part.axis), span(share));

    const std::vector<TensorHandle> placed = emit_.launch(
        emit_.kernel_for(concatenate_primitive), emit_.constant(AxisParameters()).id, {source},
        {{source.shape, place}}, {.is_distinct = true, .moves = {{source, place}}});

    rule_.add_output(whole, part.axis, share);
    graph_.scope(scope_).outputs.push_back({.value = placed.front().data.id});
  }

  void deliver_row_count(const Value* table) {
    const auto& rows = std::get<TensorHandle>(values_.at(table));
    graph_.set_origin(plain_.converted.at(table->producer).origin);

    const KernelId count =
        graph_.emit({.kernel = {"count_rows", &count_live_rows},
                     .inputs = {rows.layout.id, rows.data.id},
                     .results = {Result::buffer(emit_.dense_constant(DataType::int64, {}))}});
    graph_.scope(scope_).outputs.push_back({.value = graph_.result<Buffer>(count).id});
  }

  Slices emit_calls() {
    for (const Storage& storage : storages_) {
      rule_.add_tensor(storage.whole_shape, storage.first, storage.last, storage.is_written);
    }

    graph_.set_origin({});
    const KernelId plan = rule_.emit_plan(graph_, emit_.threads_in(outer_));

    KernelCall call{
        .kernel = slices_kernel,
        .inputs = {graph_.result<ClosurePlans>(plan).id, graph_.result<SlicePlan>(plan, 1).id},
        .results = {Result::of<SliceCallers>(), Result::buffer(graph_.result<Layout>(plan, 3))},
        .earliest_stage = Stage::run,
        .closure = scope_};
    std::ranges::copy(input_buffers_, std::back_inserter(call.inputs));
    std::ranges::copy(find_outer_reads(graph_, scope_), std::back_inserter(call.inputs));
    for (const Value* output : outputs_) {
      call.results.push_back(Result::buffer(whole_shape_of(output)));
    }
    const KernelId run = graph_.emit(std::move(call));

    Slices slices{graph_.result<bool>(plan, 2)};
    for (const Value* output : outputs_) {
      const std::size_t result = ClosureCall::first_output_result + slices.outputs.size();
      slices.outputs.emplace_back(output,
                                  TensorHandle{whole_shape_of(output), whole_layout_of(output),
                                               graph_.result<Buffer>(run, result)});
    }
    return slices;
  }

  Emitter& emit_;
  ExecGraph& graph_;
  const PlainRegion& plain_;
  ScopeId outer_;
  ScopeId scope_;
  SliceRuleBuilder rule_;
  Handle<Buffer> spans_;

  /// Of the member that is being converted.
  std::size_t position_ = 0;

  /// The members' outputs.
  LoweredValues values_;
  FlatMap<const Value*, Part> parts_;

  /// By the data, the layout and the axis.
  std::map<std::tuple<ValueId, ValueId, std::size_t>, std::pair<Part, TensorHandle>> inputs_;
  std::vector<ValueId> input_buffers_;

  /// The values that leave the region.
  std::vector<const Value*> outputs_;

  std::vector<Storage> storages_;
  std::set<ValueId> shared_;
};

}  // namespace

Slices emit_slices(Emitter& emit, ScopeId scope, const PlainRegion& plain) {
  return BodyLowering(emit, scope, plain).lower();
}

}  // namespace headrace
