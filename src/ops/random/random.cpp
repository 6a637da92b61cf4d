#include <atomic>
#include <bit>
#include <numbers>
#include <random>

#include "base/data_types.h"
#include "ops/host_operation.h"
#include "ops/random/seeds.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"

// Every random operator is a formula over uniform numbers.

namespace headrace {
namespace {

/// What `seed_random_nodes` leaves on a node. Like any annotation, it need not be read.
constexpr std::string_view model_seed_attribute = "__seed";

/// How far the node's stream has got. Calls take disjoint stretches of it, from any thread.
using StreamPosition = std::shared_ptr<std::atomic<std::uint64_t>>;

/// SplitMix64: a bijective mix of a counter that advances by the golden ratio.
std::uint64_t mix(std::uint64_t counter) {
  std::uint64_t bits = counter * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

/// Float64 numbers strictly between 0 and 1, fresh at each call, in the shape that its input holds.
/// With a seed, a newly loaded model gives the same series of results.
class Uniform final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "Uniform";

  /// `draw` tells apart the series that one graph takes from one seed.
  Uniform(std::uint64_t seed, std::uint64_t draw)
      : position_(std::make_shared<std::atomic<std::uint64_t>>(mix(seed + 1 + (draw << 40)))) {}

  /// No two nodes share a series, or their numbers would depend on which of them ran first.
  auto identity() const { return std::tie(position_); }

  bool has_effect() const override { return true; }

  bool reads_elements(std::size_t /*input*/) const override { return true; }

  void infer(Inference& rule) const override {
    rule.set_type(DataType::float64);
    if (const std::optional<Contents> sizes = rule.contents(0)) {
      rule.set_shape({sizes->begin(), sizes->end()});
    }
  }

 private:
  std::string_view kernel_name() const override { return "uniform"; }

  void compute(const HostLaunch& launch) const override {
    const std::span output = launch.output_elements<double>();
    const std::uint64_t start = position_->fetch_add(output.size());

    launch.threads.for_each(std::ssize(output), 4, [=](std::int64_t index, int /*slot*/) {
      output[index] = (static_cast<double>(mix(start + index) >> 12) + 0.5) * 0x1p-52;
    });
  }

  StreamPosition position_;
};

Term uniform(Expansion& node, Value* sizes, std::optional<float> own_seed) {
  const std::optional<std::int64_t> model_seed =
      node.definition().find<std::int64_t>(model_seed_attribute);
  if (!own_seed && !model_seed) {
    std::random_device entropy;
    return {node, node.apply(Uniform(std::uint64_t{entropy()} << 32 | entropy(), 0), {sizes})};
  }

  const std::int64_t seed = own_seed ? std::bit_cast<std::uint32_t>(*own_seed) : *model_seed;
  const auto is_draw = [](const Node& other) { return other.as<Uniform>() != nullptr; };
  const auto draw = std::ranges::count_if(node.scope().graph().nodes(), is_draw);
  return {node, node.apply(Uniform(seed, draw), {sizes})};
}

Term uniform(Expansion& node, Value* sizes) {
  return uniform(node, sizes, node.definition().find<float>("seed"));
}

DataType result_type(const Expansion& node, DataType fallback) {
  return data_type_from_onnx(
      node.definition().integer("dtype", static_cast<std::int64_t>(fallback)));
}

Term between_bounds(Expansion& node, Value* sizes) {
  const double low = node.definition().number("low", 0);
  return uniform(node, sizes) * (node.definition().number("high", 1) - low) + low;
}

/// The Box-Muller transform.
Term normal(Expansion& node, Value* sizes) {
  const Term radius =
      (uniform(node, sizes).then(Function::logarithm) * -2).then(Function::square_root);
  const Term angle = uniform(node, sizes) * (2 * std::numbers::pi);
  return radius * angle.then(Function::cosine) * node.definition().number("scale", 1) +
         node.definition().number("mean", 0);
}

using Distribution = Term (*)(Expansion&, Value* sizes);

Expander expand_in_given_shape(Distribution draw) {
  return [draw](Expansion& node) {
    Value* sizes = node.integers(node.definition().required<Integers>("shape"));
    node.set_output(draw(node, sizes).to(result_type(node, DataType::float32)));
  };
}

Expander expand_like_input(Distribution draw) {
  return [draw](Expansion& node) {
    Value* input = node.exact_input(0);
    node.set_output(draw(node, sizes_of(node, input)).to(result_type(node, input->facts.dtype)));
  };
}

void expand_bernoulli(Expansion& node) {
  const Term probability(node, node.exact_input(0));
  const Term succeeds =
      uniform(node, sizes_of(node, probability)) < probability.to(DataType::float64);
  node.set_output(succeeds.to(result_type(node, probability.dtype())));
}

/// The largest of the logits plus Gumbel noise is a sample of their softmax.
void expand_multinomial(Expansion& node) {
  const Term logits = Term(node, node.exact_input(0)).to(DataType::float64);
  const std::int64_t samples = node.definition().integer("sample_size", 1);
  Value* sizes = size_list(node, {size_along(logits, 0), samples, size_along(logits, 1)});

  const Term noise =
      (uniform(node, sizes).then(Function::logarithm) * -1).then(Function::logarithm);
  const Term scores = insert_axes(logits, {1}) - noise;
  node.set_output(scores.apply("ArgMax", {}, {{"axis", 2}, {"keepdims", 0}})
                      .to(result_type(node, DataType::int32)));
}

void expand_dropout(Expansion& node) {
  const Term input(node, node.input(0));
  Value* sizes = sizes_of(node, input);
  Value* is_training = node.optional_input(2);

  // Only training uses these. Before opset 12, where the ratio is an attribute, there is none.
  node.definition().ignore({node.definition().opset < 12 ? "ratio" : "seed"});

  if (is_training == nullptr ||
      (is_training->is_constant() && read_integers(is_training->facts.elements) == Integers{0})) {
    const DataType mask_type = node.definition().opset < 10 ? input.dtype() : DataType::boolean;
    node.set_outputs({node.exact_input(0),
                      node.apply("Expand", {node.constant(make_scalar(mask_type, 1)), sizes})});
    return;
  }

  std::optional<float> seed;
  if (const auto number = node.definition().find<std::int64_t>("seed")) {
    seed = static_cast<float>(*number);
  }
  const Term noise = uniform(node, sizes, seed);

  Value* given = node.optional_input(1);
  Value* wanted = given == nullptr ? noise.like(0.5) : cast(node, given, DataType::float64);
  const Term ratio = select(Term(node, is_training), wanted, noise.like(0));

  const Term is_kept = ratio <= noise;
  const Term scale = (ratio.like(1) / (ratio.like(1) - ratio)).to(input.dtype());
  node.set_outputs({input * is_kept.to(input.dtype()) * scale, is_kept});
}

bool is_random(const NodeSource& node) {
  const std::string_view type = node.type;
  return node.domain.empty() && (type.starts_with("Random") || type == "Bernoulli" ||
                                 type == "Dropout" || type == "Multinomial");
}

void hand_out_seeds(GraphSource& graph, std::uint64_t& counter) {
  for (NodeSource& node : graph.nodes) {
    if (is_random(node)) {
      node.attributes[std::string(model_seed_attribute)] =
          static_cast<std::int64_t>(mix(++counter));
    }
    for (GraphSource& subgraph : node.subgraphs) {
      hand_out_seeds(subgraph, counter);
    }
  }
}

}  // namespace

void seed_random_nodes(GraphSource& graph, std::uint64_t seed) {
  // Mixed, or neighbouring seeds would give the same series to neighbouring nodes.
  std::uint64_t counter = mix(seed);
  hand_out_seeds(graph, counter);
}

void register_random(Registrar& registrar) {
  registrar.add_expansion("Bernoulli", 15, &expand_bernoulli);
  registrar.add_expansion("Dropout", 7, &expand_dropout);
  registrar.add_expansion("Multinomial", 7, &expand_multinomial);
  registrar.add_expansion("RandomNormal", 1, expand_in_given_shape(&normal));
  registrar.add_expansion("RandomNormalLike", 1, expand_like_input(&normal));
  registrar.add_expansion("RandomUniform", 1, expand_in_given_shape(&between_bounds));
  registrar.add_expansion("RandomUniformLike", 1, expand_like_input(&between_bounds));
}

}  // namespace headrace
