#pragma once

#include <memory>
#include <vector>

#include "lowering/emit/conversion.h"
#include "ops/tensor/addressing.h"

namespace headrace {

/// The walk of another addressing, taken once for a plan, with neighbouring blocks joined.
/// Exporters write an assignment to a slice with an index for each element, and this makes it a few
/// copies.
class RecordedAddressing {
 public:
  struct Parameters {
    std::shared_ptr<const std::vector<Range>> runs;

    std::size_t held_bytes() const {
      return runs == nullptr ? 0 : runs->capacity() * sizeof(Range);
    }
  };

  /// Whether the node runs at every call, with indices that are known before it.
  static bool suits(const Conversion& node, Emitter& emit) {
    const auto changes = [&](const TensorHandle& input) {
      return emit.graph().stage_of(input.data.id) == Stage::run;
    };
    return !changes(indices_of(node, emit)) && std::ranges::any_of(node.inputs(), changes);
  }

  /// For a node whose first inputs are the data and the indices.
  template <class Addressing>
  static Handle<Parameters> record(const typename Addressing::Parameters& parameters,
                                   const Conversion& node, Emitter& emit) {
    const TensorHandle indices = indices_of(node, emit);

    // Not at load, where a bad index in a branch that no call takes would refuse the model.
    return emit.graph().result<Parameters>(
        emit.graph().emit({.kernel = {"record_runs", &record_runs<Addressing>},
                           .inputs = {emit.constant(parameters).id, node.input(0).shape.id,
                                      indices.layout.id, indices.data.id},
                           .results = {Result::of<Parameters>()},
                           .earliest_stage = Stage::shape}));
  }

  RecordedAddressing(Parameters parameters, const Shape& /*data*/, const Shape& /*indices*/)
      : parameters_(std::move(parameters)) {}

  template <class Visitor>
  void walk(const std::int64_t* /*indices*/, const Visitor& visit) const {
    for (const Range run : *parameters_.runs) {
      visit(run);
    }
  }

 private:
  /// Even known indices may be made dense only at each call, if they are a large view.
  static TensorHandle indices_of(const Conversion& node, Emitter& emit) {
    return emit.bring_to(Place::host, emit.dense(node.input(1)));
  }

  template <class Addressing>
  static void record_runs(const KernelContext& context) {
    const auto& indices = context.input<Layout>(2);
    const std::byte* first_index = context.input<Buffer>(3).address + indices.byte_offset;
    const Addressing addressing(context.input<typename Addressing::Parameters>(0),
                                context.input<Layout>(1).shape, indices.shape);

    auto runs = std::make_shared<std::vector<Range>>();
    addressing.walk(reinterpret_cast<const std::int64_t*>(first_index), [&](Range block) {
      if (!runs->empty() && runs->back().end() == block.first) {
        runs->back().count += block.count;
      } else {
        runs->push_back(block);
      }
    });
    context.output<Parameters>(0) = {std::move(runs)};
  }

  Parameters parameters_;
};

/// For a node whose first inputs are the data and the indices, on a device other than the host.
template <class Addressing>
void launch_on_blocks(const Primitive<IndexedBlocks>& primitive,
                      const typename Addressing::Parameters& parameters, Conversion& node,
                      Emitter& emit) {
  const TensorKernel kernel = emit.kernel_for(primitive);
  const auto blocks = emit.apply<&blocks_of<Addressing>>(
      "indexed_blocks", emit.constant(parameters), node.input(0).shape, node.input(1).shape);
  node.launch(kernel, blocks.id, node.dense_inputs());
}

}  // namespace headrace
