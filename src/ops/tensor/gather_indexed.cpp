#include "ops/element_size.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"
#include "ops/tensor/indexing.h"

namespace headrace {
namespace {

class GatherKernel {
 public:
  GatherKernel(Places places, const Operands& operands)
      : places_(std::move(places)), output_(operands.output()), threads_(operands) {}

  void launch(const Launch& launch) const {
    const std::int64_t count = places_.count();
    const double cycles = 2 + work_of(output_.byte_count()) / work_of(count + 1, 8);

    // Picks within a row come in no order, so each asks for the same place of the next row.
    constexpr std::int64_t longest_fetched_row = 4096;
    const IndexedBlocks& blocks = places_.blocks;
    const std::int64_t row = blocks.sizes.empty() ? 0 : blocks.sizes[0] * blocks.strides[0];
    const std::int64_t ahead = row <= longest_fetched_row ? row * size_of(output_.dtype) : 0;

    threads_.share(count, cycles, [&](Range items, int /*slot*/) {
      visit_element_size(size_of(output_.dtype), [&](auto bytes) {
        places_.walk(items, launch.input<std::int64_t>(1),
                     [bytes, ahead, data = launch.input(0), result = launch.output()](
                         std::int64_t place, std::int64_t position, std::int64_t elements) {
                       __builtin_prefetch(data + ahead + place * bytes);
                       copy_block(data + place * bytes, elements, bytes, result + position * bytes);
                     });
      });
    });
  }

 private:
  Places places_;
  Layout output_;
  HostThreads threads_;
};

class IndexedGather final : public Indexing {
 public:
  using Indexing::Indexing;

  static void expand(Expansion& node) {
    node.keep_as<IndexedGather>({node.exact_input(0), cast(node, node.input(1), DataType::int64)});
  }

  void infer(Inference& rule) const override {
    rule.set_facts({.dtype = rule.dtype(0), .shape = picked_shape(rule)});
    if (rule.output().shape) {
      link_picked_axes(rule);
    }
  }

  void convert(Conversion& node, Emitter& emit) const override {
    if (emit.device().is_host()) {
      node.launch_on_host<GatherKernel>("gather_indexed", emit_places(node, emit), {0, 1});
    } else {
      launch_on_blocks(gather_blocks_primitive, node, emit);
    }
  }
};

void expand_compress(Expansion& node) {
  const std::optional<std::int64_t> axis = node.definition().find<std::int64_t>("axis");
  Value* flat = node.integers({-1});

  Value* input = axis ? node.exact_input(0) : node.apply("Reshape", {node.exact_input(0), flat});
  Value* indices =
      node.apply("Squeeze", {node.apply("NonZero", {node.input(1)}), node.integers({0})});
  node.set_output(node.apply("Gather", {input, indices}, {{"axis", axis.value_or(0)}}));
}

}  // namespace

void register_gather_indexed(Registrar& registrar) {
  registrar.add_expansion("GatherElements", 11, &IndexedGather::expand);
  registrar.add_expansion("GatherND", 11, &IndexedGather::expand);
  registrar.add_expansion("Compress", 9, &expand_compress);
}

}  // namespace headrace
