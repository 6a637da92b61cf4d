#include "ops/tensor/indexing.h"

#include <utility>

#include "base/splice.h"

namespace headrace {
namespace {

Dims picked_elements(const Dims& data, const Dims& indices, std::int64_t along) {
  require_rank(indices, data.size(), "the indices");
  const std::size_t indexed = resolve_axis(along, data.size());

  for (std::size_t axis = 0; axis < data.size(); ++axis) {
    const Dim room = data[axis] - indices[axis];
    if (axis != indexed && room.is_number() && room.value() < 0) {
      fail<InputError>("indices of shape {} reach outside data of shape {}", to_string(indices),
                       to_string(data));
    }
  }
  return indices;
}

std::optional<Dims> picked_blocks(const Dims& data, const Dims& indices, std::int64_t batch) {
  const bool has_depth = !indices.empty() && indices.back().is_number();
  if (batch < 0 || batch >= std::ssize(indices) ||
      batch + (has_depth ? indices.back().value() : 0) > std::ssize(data)) {
    fail<InputError>("indices of shape {} do not fit data of shape {}", to_string(indices),
                     to_string(data));
  }
  for (std::int64_t axis = 0; axis < batch; ++axis) {
    require_equal(data[axis], indices[axis], "the batch sizes");
  }
  if (!has_depth) {
    return std::nullopt;
  }

  return spliced(data, 0, batch + indices.back().value(), axes_of(indices, 0, indices.size() - 1));
}

Places without_runs(const IndexedBlocks& blocks) {
  return {blocks};
}

void record_runs(const KernelContext& context) {
  const Places places{context.input<IndexedBlocks>(0)};
  const std::byte* indices =
      context.input<Buffer>(2).address + context.input<Layout>(1).byte_offset;

  auto runs = std::make_shared<std::vector<Places::Run>>();
  places.walk({0, places.count()}, reinterpret_cast<const std::int64_t*>(indices),
              [&](std::int64_t place, std::int64_t position, std::int64_t count) {
                if (!runs->empty() && runs->back().place + runs->back().count == place) {
                  runs->back().count += count;
                } else {
                  runs->push_back({place, position, count});
                }
              });
  context.output<Places>(0) = {places.blocks, std::move(runs)};
}

}  // namespace

void refuse_index(std::int64_t index, std::int64_t size) {
  fail<InputError>("index {} is out of range for an axis of size {}", index, size);
}

std::optional<Dims> Indexing::picked_shape(const Inference& rule) const {
  if (!rule.has_ranks()) {
    return std::nullopt;
  }
  return has_coordinates_ ? picked_blocks(rule.shape(0), rule.shape(1), axis_)
                          : picked_elements(rule.shape(0), rule.shape(1), axis_);
}

void Indexing::link_picked_axes(Inference& rule) const {
  const Dims& data = rule.shape(0);
  const Dims& indices = rule.shape(1);
  const std::size_t index_axes = indices.size() - (has_coordinates_ ? 1 : 0);

  for (std::size_t axis = 0; axis < index_axes; ++axis) {
    const bool is_shared =
        has_coordinates_ ? std::cmp_less(axis, axis_) : axis != resolve_axis(axis_, data.size());
    if (!is_shared) {
      rule.link_axis(1, axis, axis);
    } else if (has_coordinates_ || data[axis] == indices[axis]) {
      rule.link_axis(0, axis, axis);
      rule.link_axis(1, axis, axis);
    }
  }

  // The axes of a block.
  const std::size_t rank = rule.output().shape->size();
  for (std::size_t axis = index_axes; axis < rank; ++axis) {
    rule.link_axis(0, data.size() - rank + axis, axis);
  }
}

IndexedBlocks Indexing::blocks(const Inference& rule) const {
  const Shape data = to_shape(rule.shape(0));
  const Shape indices = to_shape(rule.shape(1));
  Strides strides = dense_strides(data);

  if (!has_coordinates_) {
    const std::size_t axis = resolve_axis(axis_, data.size());
    const std::int64_t stride = std::exchange(strides[axis], 0);
    return {indices, strides, {data[axis]}, {stride}};
  }

  const std::int64_t last = axis_ + indices.back();
  IndexedBlocks blocks{.positions = {indices.begin(), indices.end() - 1},
                       .position_strides = {strides.begin(), strides.begin() + axis_},
                       .sizes = {data.begin() + axis_, data.begin() + last},
                       .strides = {strides.begin() + axis_, strides.begin() + last},
                       .block_size = element_count({data.begin() + last, data.end()})};
  blocks.position_strides.resize(blocks.positions.size(), 0);
  return blocks;
}

Handle<Places> Indexing::emit_places(Conversion& node, Emitter& emit) {
  const auto blocks = node.evaluate<&Indexing::blocks>("indexed_blocks");

  // Even known indices may be made dense only at each call, if they are a large view.
  const TensorHandle indices = emit.bring_to(Place::host, emit.dense(node.input(1)));
  const auto changes = [&](const TensorHandle& input) {
    return emit.graph().stage_of(input.data.id) == Stage::run;
  };
  if (changes(indices) || std::ranges::none_of(node.inputs(), changes)) {
    return emit.apply<&without_runs>("places", blocks);
  }

  // Not at load, where a bad index in a branch that no call takes would refuse the model.
  return emit.graph().result<Places>(
      emit.graph().emit({.kernel = {"record_runs", &record_runs},
                         .inputs = {blocks.id, indices.layout.id, indices.data.id},
                         .results = {Result::of<Places>()},
                         .earliest_stage = Stage::shape}));
}

void Indexing::launch_on_blocks(const Primitive<IndexedBlocks>& primitive, Conversion& node,
                                Emitter& emit) {
  const TensorKernel kernel = emit.kernel_for(primitive);
  node.launch(kernel, node.evaluate<&Indexing::blocks>("indexed_blocks").id, node.dense_inputs());
}

}  // namespace headrace
