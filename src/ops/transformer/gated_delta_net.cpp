#include "ops/microsoft.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"

// ONNX Runtime's GatedDeltaNet is its LinearAttention with the gates' activations inside, the heads
// as an axis, and the state transposed.

namespace headrace {
namespace {

namespace delta_net {
enum Input : std::uint8_t { query, key, value, offsets, decay, beta, state, log_rates, time_bias };
}  // namespace delta_net

enum class DecayActivation : std::uint8_t { none, softplus, sigmoid };

DecayActivation decay_activation(const Definition& definition) {
  // Each but the first has two names.
  const std::size_t name =
      definition.choice("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"});
  return static_cast<DecayActivation>((name + 1) / 2);
}

/// Of a term with `rank` axes. LinearAttention has the numbers of heads as attributes.
std::int64_t fixed_size(const Term& term, std::size_t rank, std::size_t axis) {
  const Term checked = expect_shape(term, "an input", std::vector<AxisSize>(rank, any_size));
  const Dim size = checked.facts().shape.value()[axis];
  if (!size.is_number()) {
    fail<UnsupportedError>("heads whose number or size is not fixed are not supported");
  }
  return size.value();
}

/// The tokens are one axis, in which all samples are equally long, or [batch, tokens].
class TokenAxes {
 public:
  explicit TokenAxes(Expansion& node)
      : node_(node),
        is_packed_(node.optional_input(delta_net::key) == nullptr),
        is_flat_(rank_of(node.input(delta_net::query), "the query") == (is_packed_ ? 2 : 3)) {}

  /// The input with both axes.
  Term operator[](delta_net::Input input) const {
    const Term given(node_, node_.input(input));
    return is_flat_ ? split_axis(given, 0, size_along({node_, node_.input(delta_net::state)}, 0))
                    : given;
  }

  Term as_given(const Term& term) const { return is_flat_ ? merge_axes(term, 0) : term; }

  /// The queries, keys and values, as [batch, tokens, heads, size].
  std::vector<Term> heads() const {
    const TokenAxes& inputs = *this;
    if (!is_packed_) {
      return {inputs[delta_net::query], inputs[delta_net::key], inputs[delta_net::value]};
    }

    const Term all = inputs[delta_net::query];
    const Term state(node_, node_.input(delta_net::state));
    const std::int64_t value_heads = fixed_size(state, 4, 1);
    const std::int64_t depth = std::max<std::int64_t>(fixed_size(state, 4, 3), 1);
    const Dim values = Dim(value_heads) * fixed_size(state, 4, 2);
    const std::int64_t width = (fixed_size(all, 3, 2) - values.value()) / 2;
    return {split_axis(slice_axis(all, 2, 0, width), 2, width / depth),
            split_axis(slice_axis(all, 2, width, width * 2), 2, width / depth),
            split_axis(slice_axis(all, 2, width * 2, INT64_MAX), 2, value_heads)};
  }

 private:
  Expansion& node_;
  bool is_packed_;
  bool is_flat_;
};

/// From [batch, tokens, heads], or that with an axis for the keys' elements, to one with three
/// axes.
Term log_decay_of(const Term& given, const Term& heads) {
  Expansion& node = given.node();
  const Definition& definition = node.definition();
  const DecayActivation activation = decay_activation(definition);
  const Term gates = expect_shape(rank_of(given, "decay") == 3 ? insert_axes(given, {3}) : given,
                                  "decay", {any_size, any_size, heads, any_size});
  if (activation == DecayActivation::none) {
    refuse_inputs(node, {{delta_net::log_rates, "a_log without a gate_activation"}});
    return merge_axes(gates, 2);
  }

  const Term rates =
      insert_axes(expect_shape({node, node.input(delta_net::log_rates)}, "a_log", {heads}), {1})
          .then(Function::exponential);
  const Term steps = gates + reshaped(node, node.input(delta_net::time_bias), {heads, -1});
  return merge_axes(
      activation == DecayActivation::softplus
          ? (rates * steps.apply("Softplus")).then(Function::negate)
          : (rates * steps).then(Function::sigmoid) * definition.number("gate_lower_bound", -5),
      2);
}

Term with_unit_length(const Term& heads) {
  // As in ONNX Runtime, where it follows the model that each activation comes from.
  const double norm_epsilon =
      decay_activation(heads.node().definition()) == DecayActivation::sigmoid ? 1e-6 : 1e-12;

  const Term squares = heads.apply("ReduceSumSquare", {heads.node().integers({-1})});
  return heads / (squares + norm_epsilon).then(Function::square_root);
}

void expand_gated_delta_net(Expansion& node) {
  refuse_inputs(node, {{delta_net::offsets, "cu_seqlens"}, {9, "capture_count"}});
  refuse_flags(node, {"state_update_capacity"});
  refuse_output(node, 2, "state_update");

  // The first is a hint for kernels, and not every node reads the others.
  const Definition& definition = node.definition();
  definition.ignore({"chunk_size", "gate_lower_bound", "gate_activation"});

  const TokenAxes inputs(node);
  std::vector<Term> heads = inputs.heads();
  const std::int64_t value_heads = fixed_size(heads[delta_net::value], 4, 2);
  const Attributes attributes = {
      {"q_num_heads", fixed_size(heads[delta_net::query], 4, 2)},
      {"kv_num_heads", value_heads},
      {"scale", definition.number("scale", 0)},
      {"update_rule", definition.find<std::string>("update_rule").value_or("gated_delta")}};

  if (definition.flag("qk_l2_norm")) {
    heads[delta_net::query] = with_unit_length(heads[delta_net::query]);
    heads[delta_net::key] = with_unit_length(heads[delta_net::key]);
  }

  const auto transposed = [&](Value* state) { return permute_axes({node, state}, {0, 1, 3, 2}); };
  std::vector<Value*> operands = {merge_axes(heads[0], 2),
                                  merge_axes(heads[1], 2),
                                  merge_axes(heads[2], 2),
                                  nullptr,
                                  nullptr,
                                  nullptr};
  if (Value* state = node.optional_input(delta_net::state)) {
    operands[3] = transposed(state);
  }
  if (node.optional_input(delta_net::decay) != nullptr) {
    operands[4] = log_decay_of(inputs[delta_net::decay], size_list(node, {value_heads}));
  }
  const bool squashes = definition.choice("beta_activation", {"none", "sigmoid"}) == 1;
  if (node.optional_input(delta_net::beta) != nullptr) {
    const Term beta = inputs[delta_net::beta];
    operands[5] = squashes ? beta.then(Function::sigmoid) : beta;
  }

  const std::vector<Value*> results = node.apply({.domain = microsoft_domain,
                                                  .type = "LinearAttention",
                                                  .attributes = attributes,
                                                  .output_count = 2},
                                                 operands);
  node.set_output(inputs.as_given(split_axis({node, results[0]}, 2, value_heads)));
  if (node.has_output(1)) {
    node.set_output_as(DataType::float32, transposed(results[1]), 1);
  }
}

}  // namespace

void register_gated_delta_net(Registrar& registrar) {
  registrar.in_domain(microsoft_domain).add_expansion("GatedDeltaNet", 1, &expand_gated_delta_net);
}

}  // namespace headrace
