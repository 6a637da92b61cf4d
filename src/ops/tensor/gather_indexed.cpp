#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"
#include "ops/tensor/addressing.h"

namespace headrace {
namespace {

template <class Addressing>
class GatherKernel {
 public:
  GatherKernel(const typename Addressing::Parameters& parameters, const Operands& operands)
      : addressing_(parameters, operands.input(0).shape, operands.input(1).shape),
        element_bytes_(size_of(operands.output().dtype)) {}

  void launch(const Launch& launch) const {
    const std::size_t block_bytes = addressing_.block_size() * element_bytes_;
    std::byte* target = launch.output();

    addressing_.walk(launch.input<std::int64_t>(1), [&](std::int64_t offset) {
      target = std::copy_n(launch.input(0) + offset * element_bytes_, block_bytes, target);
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

  void convert(Conversion& node, Emitter& emit) const {
    node.set_outputs(emit.launch_on_host<GatherKernel<Addressing>>(
        "gather_indexed", emit.constant(parameters_),
        {emit.dense(node.input(0)), emit.dense(node.input(1))}, node.output_shapes()));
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
  using GatherElements = IndexedGather<ElementAddressing>;
  using GatherBlocks = IndexedGather<BlockAddressing>;

  registrar.add<GatherElements>("GatherElements", 11, &GatherElements::expand);
  registrar.add<GatherBlocks>("GatherND", 11, &GatherBlocks::expand);
  registrar.add_expansion("Compress", 9, &expand_compress);
}

}  // namespace headrace
