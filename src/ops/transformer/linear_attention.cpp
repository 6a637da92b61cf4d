#include "primitives/linear_attention.h"

#include "ops/microsoft.h"
#include "ops/registrar.h"
#include "ops/transformer/heads.h"

namespace headrace {
namespace {

/// Its operands are the primitive's, and the expansion has checked their shapes.
class LinearAttention final : public Operation {
 public:
  LinearAttention(const LinearAttentionParameters& parameters, std::int64_t result_heads)
      : parameters_(parameters), result_heads_(result_heads) {}

  void infer(Inference& rule) const override {
    for (std::size_t input = 0; input < rule.input_count(); ++input) {
      rule.require_float32(input);
    }

    const Dims& query = rule.shape(0);
    const Dims& state = rule.shape(3);
    const Dim& key_heads = rule.shape(1)[2];
    if (key_heads.is_number() && state[1].is_number() &&
        (key_heads == 0 || state[1].value() % key_heads.value() != 0)) {
      fail<InputError>("{} heads of keys cannot serve {} of values", key_heads.value(),
                       state[1].value());
    }

    const std::vector<Dims> shapes = {{query[0], query[1], result_heads_, state[3]},
                                      state,
                                      {query[0], query[1], state[1], state[2], state[3]}};
    for (std::size_t output = 0; output < rule.output_count(); ++output) {
      rule.set_facts({.dtype = DataType::float32, .shape = shapes[output]}, output);
    }
    rule.set_depth({state[2]});
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const TensorKernel kernel = emit.kernel_for(linear_attention_primitive);

    std::vector<TensorHandle> operands = node.inputs();
    for (TensorHandle& operand : std::span(operands).first(4)) {
      operand = emit.dense(operand);
    }
    node.launch(kernel, emit.constant(parameters_).id, operands);
  }

 private:
  LinearAttentionParameters parameters_;
  std::int64_t result_heads_;
};

struct HeadCounts {
  explicit HeadCounts(const Definition& definition)
      : queries(definition.required<std::int64_t>("q_num_heads")),
        keys(definition.required<std::int64_t>("kv_num_heads")),
        values(definition.opset < 29 ? 0 : definition.integer("v_num_heads", 0)) {
    // ONNX Runtime's kv_num_heads may be more than the queries', and then counts only the values'.
    if (definition.domain == microsoft_domain && keys > queries) {
      values = std::exchange(keys, queries);
    }

    const bool fit = queries > 0 && keys > 0 && values >= 0 &&
                     (values == 0 ? queries % keys == 0 : queries == keys && values % keys == 0);
    if (!fit) {
      fail<ModelError>("q_num_heads {}, kv_num_heads {} and v_num_heads {} do not go together",
                       queries, keys, values);
    }
    values = values == 0 ? keys : values;
  }

  std::int64_t queries;
  std::int64_t keys;
  std::int64_t values;
};

/// Null if the rule has no such gate.
Value* gate_input(Expansion& node, std::size_t index, std::string_view name, bool is_wanted) {
  Value* gate = node.optional_input(index);
  if ((gate != nullptr) != is_wanted) {
    fail<ModelError>("this update_rule {} the input {}", is_wanted ? "needs" : "does not take",
                     name);
  }
  return gate;
}

void expand_linear_attention(Expansion& node) {
  const Definition& definition = node.definition();
  const HeadCounts heads(definition);

  enum Rule : std::uint8_t { gated_delta, gated, delta, linear };

  const std::size_t rule =
      definition.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  Value* log_decay = gate_input(node, 4, "decay", rule == gated_delta || rule == gated);
  Value* beta = gate_input(node, 5, "beta", rule == gated_delta || rule == delta);

  // A hint for kernels that take the tokens in chunks.
  definition.ignore({"chunk_size"});

  const Term given = expect_shape({node, node.input(0)}, "query", {any_size, any_size, any_size});
  const Term batch = size_along(given, 0);
  const Term tokens = size_along(given, 1);
  const auto per_token = [&](Value* input, std::string_view name) {
    return expect_shape({node, input}, name, {batch, tokens, any_size});
  };

  const Term query = split_axis(given, 2, heads.queries);
  const Term depth = size_along(query, 3);
  const Term all_keys = per_token(node.input(1), "key");

  // ONNX Runtime lets the keys' width say how many heads they have.
  const AxisSize key_heads = definition.domain == microsoft_domain
                                 ? AxisSize(size_along(all_keys, 2) / depth.at_least(1))
                                 : heads.keys;
  const Term key = expect_shape(split_axis(all_keys, 2, key_heads), "the heads of key",
                                {any_size, any_size, any_size, depth});
  const Term value = split_axis(per_token(node.input(2), "value"), 2, heads.values);

  Value* past = node.optional_input(3);
  const std::vector<AxisSize> state_shape = {batch, heads.values, depth, size_along(value, 3)};
  const Term state = past == nullptr ? repeat_to(query.like(0), state_shape)
                                     : expect_shape({node, past}, "past_state", state_shape);

  const auto spread = [](const Term& term, std::string_view name,
                         const std::vector<AxisSize>& shape) {
    return expect_shape(repeat_to(term, shape), name, shape);
  };
  const Term decay =
      log_decay == nullptr
          ? query.like(1)
          : split_axis(per_token(log_decay, "decay").then(Function::exponential), 2, heads.values);
  const Term rate = beta == nullptr ? query.like(1) : per_token(beta, "beta");

  const bool keeps_states = definition.opset >= 29 && node.has_output(2);
  const std::vector<Value*> results = node.add_unique(
      std::make_shared<const LinearAttention>(LinearAttentionParameters{beta != nullptr},
                                              std::max(heads.queries, heads.values)),
      {query, key, value, state, spread(decay, "decay", {batch, tokens, heads.values, depth}),
       spread(rate, "beta", {batch, tokens, heads.values})},
      keeps_states ? 3 : 2);

  const float scale = definition.number("scale", 0);
  node.set_output(merge_axes({node, results[0]}, 2) *
                  score_scale(query, scale == 0 ? std::nullopt : std::optional(scale)));

  const DataType state_type = node.exact_input(past == nullptr ? 0 : 3)->facts.dtype;
  for (std::size_t output = 1; output < results.size() && node.has_output(output); ++output) {
    node.set_output_as(state_type, results[output], output);
  }
}

}  // namespace

void register_linear_attention(Registrar& registrar) {
  registrar.add_expansion("LinearAttention", 27, &expand_linear_attention);
  registrar.in_domain(microsoft_domain).add_expansion("LinearAttention", 1, [](Expansion& node) {
    refuse_flags(node, {"state_window"});
    expand_linear_attention(node);
  });
}

}  // namespace headrace
