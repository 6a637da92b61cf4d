#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"
#include "ops/tensor/indexing.h"

namespace headrace {
namespace {

class GatherKernel {
 public:
  GatherKernel(Places places, const Operands& operands)
      : places_(std::move(places)), element_bytes_(size_of(operands.output().dtype)) {}

  void launch(const Launch& launch) const {
    std::byte* target = launch.output();

    places_.walk(launch.input<std::int64_t>(1), [&](Range block) {
      const std::size_t block_bytes = block.count * element_bytes_;
      copy_block(launch.input(0) + block.first * element_bytes_, block_bytes, target);
      target += block_bytes;
    });
  }

 private:
  Places places_;
  std::size_t element_bytes_;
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
