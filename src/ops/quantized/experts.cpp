#include <array>

#include "ops/math/exact_halves.h"
#include "ops/math/grouped_matmul.h"
#include "ops/microsoft.h"
#include "ops/quantized/nbits_matmul.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"

// Mixtures of experts: MoE and QMoE. Each token goes through the feed-forward layers of a few
// experts, and the weights of the others are not read.

namespace headrace {
namespace {

/// The products of an expert. The last is optional, and multiplies the first's activation.
enum Layer : std::uint8_t { up, down, gate };

class FloatExperts {
 public:
  static constexpr bool always_normalizes_softmax = false;

  explicit FloatExperts(Expansion& node) : node_(node) {}

  Value* weights(Layer layer) const { return node_.optional_input(2 + 2 * layer); }

  Value* bias(Layer layer) const { return node_.optional_input(3 + 2 * layer); }

  static Value* mixing_weights() { return nullptr; }

  Term multiply(Layer layer, const Term& rows, const Term& experts) const {
    const Term matrices =
        expect_shape({node_, node_.input(2 + 2 * layer)}, "the experts' weights",
                     {size_along({node_, node_.input(1)}, 1), any_size, size_along(rows, 1)});
    return multiply_groups(rows, experts, permute_axes(matrices, {0, 2, 1}));
  }

 private:
  Expansion& node_;
};

class QuantizedExperts {
 public:
  /// As ONNX Runtime's kernel for the CPU does, whatever `normalize_routing_weights` says.
  static constexpr bool always_normalizes_softmax = true;

  explicit QuantizedExperts(Expansion& node) : node_(node) {
    const Definition& definition = node.definition();
    if (definition.choice("quant_type", {"int", "fp4", "nvfp4", "fp8", "wfp4afp8"}) > 0) {
      fail<UnsupportedError>("experts whose weights are floats of 4 or 8 bits are not supported");
    }
    refuse_flags(node, {"weights_prepacked"});
    refuse_inputs(node, {{15, "fc1_global_scale"},
                         {16, "fc2_global_scale"},
                         {17, "fc1_act_scale"},
                         {18, "fc2_act_scale"},
                         {19, "fc1_act_block_scale"},
                         {20, "fc2_act_block_scale"}});

    const std::int64_t bits = definition.integer("expert_weight_bits", 4);
    bits_ = {definition.integer("fc1_expert_weight_bits", bits),
             definition.integer("fc2_expert_weight_bits", bits),
             definition.integer("fc3_expert_weight_bits", bits)};
    block_size_ = definition.integer("block_size", 0);
    precision_ = row_precision(definition);
  }

  Value* weights(Layer layer) const { return node_.optional_input(2 + 3 * layer); }

  Value* bias(Layer layer) const { return node_.optional_input(4 + 3 * layer); }

  Value* mixing_weights() const { return node_.optional_input(14); }

  Term multiply(Layer layer, const Term& rows, const Term& experts) const {
    const BlockWeights matrices = block_weights(layer);
    const Term checked = expect_shape(rows, "the experts' input", {any_size, matrices.depth});
    return multiply_groups_by_blocks(checked, experts, matrices, precision_);
  }

 private:
  BlockWeights block_weights(Layer layer) const {
    const std::int64_t bits = bits_.at(layer);
    check_weight_bits(bits);

    const Term given(node_, node_.input(2 + 3 * layer));
    if (given.dtype() != DataType::uint8 || !given.facts().has_fixed_shape() ||
        given.facts().shape->size() != 3) {
      fail<UnsupportedError>("the experts' weights must be uint8 with three fixed sizes");
    }

    // Without blocks, a column is one.
    const Shape shape = to_shape(*given.facts().shape);
    const std::int64_t depth = shape[2] * 8 / bits;
    const std::int64_t block_size = block_size_ > 0 ? block_size_ : depth;
    if (depth == 0 || depth % block_size != 0 || block_size * bits % 32 != 0) {
      fail<UnsupportedError>("a depth of {} in blocks of {} is not supported", depth, block_size);
    }

    const Term count = size_along({node_, node_.input(1)}, 1);
    const auto for_each_block = [&](const Term& parameter, std::string_view name) {
      return expect_shape(block_size_ > 0 ? parameter : insert_axes(parameter, {2}), name,
                          {count, shape[1], depth / block_size});
    };

    const std::size_t scales = 3 + 3 * layer;
    Value* zero_points = node_.optional_input(11 + layer);
    if (zero_points != nullptr) {
      const Term unpacked = unpack_numbers({node_, zero_points}, bits);
      zero_points = for_each_block(
          slice_axis(unpacked, -1, 0, block_size_ > 0 ? depth / block_size : shape[1]),
          "the zero points");
    }
    if (node_.input(scales)->facts.dtype != DataType::float32 ||
        (zero_points != nullptr && zero_points->facts.dtype != DataType::uint8)) {
      fail<ModelError>("the experts' scales must be floats, and their zero points uint8");
    }

    return {{bits, block_size, zero_points != nullptr,
             narrowest_exact_type(*node_.exact_input(scales))},
            depth,
            given,
            for_each_block({node_, node_.input(scales)}, "the scales"),
            zero_points};
  }

  Expansion& node_;
  std::array<std::int64_t, 3> bits_{};
  std::int64_t block_size_ = 0;
  RowPrecision precision_ = RowPrecision::float32;
};

/// `linear` is null unless the expert has a third product.
Term activate(const Term& first, Value* linear) {
  Expansion& node = first.node();
  const Definition& definition = node.definition();
  refuse_flags(node, {"swiglu_limit_after_activation"});

  enum Activation : std::uint8_t { relu, gelu, silu, identity, swiglu };

  const std::size_t activation =
      definition.choice("activation_type", {"relu", "gelu", "silu", "identity", "swiglu"});
  const std::int64_t fusion = definition.integer("swiglu_fusion", 0);
  const float alpha = definition.number("activation_alpha", 1);
  const float beta = definition.number("activation_beta", 0);
  const std::optional limit = definition.find<float>("swiglu_limit");

  if (activation != swiglu) {
    const Term active = activation == relu   ? first.then(Function::relu)
                        : activation == gelu ? first.then(Function::gelu_tanh)
                        : activation == silu ? first * first.then(Function::sigmoid)
                                             : first;
    return linear == nullptr ? active : active * linear;
  }

  if ((fusion == 0) != (linear != nullptr) || fusion < 0 || fusion > 2) {
    fail<ModelError>("swiglu needs either fc3 or a swiglu_fusion of 1 or 2, but that is {}",
                     fusion);
  }

  // Fused halves lie in turn, or one after the other.
  const auto half = [&](std::int64_t index) {
    const Term split = split_axis(first, 1, fusion == 1 ? AxisSize(size_along(first, 1) / 2) : 2);
    return merge_axes(slice_axis(split, fusion == 1 ? 2 : 1, index, index + 1), 1);
  };
  Term opening = fusion == 0 ? first : half(0);
  Term passed = fusion == 0 ? Term(node, linear) : half(1);

  if (limit) {
    opening = opening.at_most(*limit);
    passed = passed.at_least(-*limit).at_most(*limit);
  }
  return opening * opening.scaled(alpha).then(Function::sigmoid) *
         (beta == 0 ? passed : passed + beta);
}

template <class Experts>
void expand_experts(Expansion& node) {
  refuse_flags(node, {"use_sparse_mixer"});
  const Experts experts(node);

  const Term input(node, node.input(0));
  const Term tokens = input.apply("Flatten", {}, {{"axis", std::int64_t{-1}}});
  const Term logits =
      expect_shape({node, node.input(1)}, "router_probs", {size_along(tokens, 0), any_size});

  const Attributes defaults;
  const Term choices(
      node, node.apply({.type = "TopK", .opset = 11, .attributes = defaults, .output_count = 2},
                       {logits, node.integers({node.definition().integer("k", 1)})})[1]);
  const auto chosen = [&](const Term& all) {
    return all.apply("GatherElements", {choices}, {{"axis", std::int64_t{1}}});
  };

  const bool normalizes = node.definition().flag("normalize_routing_weights");
  Term shares = normalizes || Experts::always_normalizes_softmax ? chosen(logits).apply("Softmax")
                                                                 : chosen(logits.apply("Softmax"));
  if (Value* given = experts.mixing_weights()) {
    shares = chosen(expect_shape({node, given}, "router_weights",
                                 {size_along(logits, 0), size_along(logits, 1)}));
    shares = normalizes ? shares / shares.apply("ReduceSum", {node.integers({1})}) : shares;
  }

  const RowsByGroup sorted(tokens, choices, size_along(logits, 1));
  const auto through = [&](Layer layer, const Term& rows) {
    const Term product = experts.multiply(layer, rows, sorted.groups());
    if (experts.bias(layer) == nullptr) {
      return product;
    }

    const Term biases = expect_shape({node, experts.bias(layer)}, "the experts' biases",
                                     {size_along(logits, 1), size_along(product, 1)});
    return product + take_along(biases, 0, sorted.groups());
  };

  Value* linear = experts.weights(gate) == nullptr
                      ? nullptr
                      : static_cast<Value*>(through(gate, sorted.rows()));
  const Term results =
      sorted.by_choice(through(down, activate(through(up, sorted.rows()), linear)));
  const Term mixed = (results * insert_axes(shares, {2})).apply("ReduceSum", {node.integers({1})});
  node.set_output(reshaped(node, mixed, {sizes_of(node, input)}));
}

}  // namespace

void register_experts(Registrar& registrar) {
  Registrar microsoft = registrar.in_domain(microsoft_domain).discontinuous();
  microsoft.add_expansion("MoE", 1, &expand_experts<FloatExperts>);
  microsoft.add_expansion("QMoE", 1, &expand_experts<QuantizedExperts>);
}

}  // namespace headrace
