#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"
#include "ops/tensor/recorded_addressing.h"

namespace headrace {
namespace {

template <class Addressing>
class GatherKernel {
 public:
  GatherKernel(const typename Addressing::Parameters& parameters, const Operands& operands)
      : addressing_(parameters, operands.input(0).shape, operands.input(1).shape),
        element_bytes_(size_of(operands.output().dtype)) {}

  void launch(const Launch& launch) const {
    std::byte* target = launch.output();

    addressing_.walk(launch.input<std::int64_t>(1), [&](Range block) {
      const std::size_t block_bytes = block.count * element_bytes_;
      copy_block(launch.input(0) + block.first * element_bytes_, block_bytes, target);
      target += block_bytes;
    });
  }

 private:
  Addressing addressing_;
  std::size_t element_bytes_;
};

template <class Addressing>
class IndexedGather final : public Operation {
 public:
  explicit IndexedGather(const Definition& definition)
      : parameters_(Addressing::Parameters::parse(definition)) {}

  static void expand(Expansion& node) {
    node.keep_as<IndexedGather>({node.exact_input(0), cast(node, node.input(1), DataType::int64)});
  }

  void infer(Inference& rule) const override {
    rule.set_facts({.dtype = rule.dtype(0),
                    .shape = rule.has_ranks() ? Addressing::picked_shape(parameters_, rule.shape(0),
                                                                         rule.shape(1))
                                              : std::nullopt});
  }

  void convert(Conversion& node, Emitter& emit) const override {
    if (!emit.device().is_host()) {
      launch_on_blocks<Addressing>(gather_blocks_primitive, parameters_, node, emit);
    } else if (RecordedAddressing::suits(node, emit)) {
      const auto runs = RecordedAddressing::record<Addressing>(parameters_, node, emit);
      node.launch_on_host<GatherKernel<RecordedAddressing>>("gather_indexed", runs, {0, 1});
    } else {
      node.launch_on_host<GatherKernel<Addressing>>("gather_indexed", parameters_, {0, 1});
    }
  }

 private:
  typename Addressing::Parameters parameters_;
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
  registrar.add_expansion("GatherElements", 11, &IndexedGather<ElementAddressing>::expand);
  registrar.add_expansion("GatherND", 11, &IndexedGather<BlockAddressing>::expand);
  registrar.add_expansion("Compress", 9, &expand_compress);
}

}  // namespace headrace
