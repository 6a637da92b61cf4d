// A plugin with one operator, example.MeanPool: the mean of each sentence's tokens, padding aside.
//
//   g++ -std=c++20 -O2 -shared -fPIC -I include examples/mean_pool/plugin.cpp -o mean_pool.so
//   python examples/mean_pool/run.py --plugin mean_pool.so
//
// Inputs: float32 tokens [batch, length, width], and an int64 mask [batch, length].
// Attribute: `scale` multiplies the result (default 1).
// Output: float32 [batch, width].

#include <headrace/extension.h>

#include <algorithm>
#include <numeric>

namespace {

using namespace headrace;
using namespace headrace::extension;

/// At load the sizes may still be open. One that is passed on is known to be the same size.
std::vector<Sizes> find_shapes(const Node& /*node*/, const std::vector<RuleInput>& inputs) {
  if (inputs.size() != 2 || inputs[0].shape.size() != 3 || inputs[1].shape.size() != 2) {
    throw InputError("it needs tokens with three axes and a mask with two");
  }

  const Sizes& tokens = inputs[0].shape;
  const Sizes& mask = inputs[1].shape;
  if (surely_differ(tokens[0], mask[0]) || surely_differ(tokens[1], mask[1])) {
    throw InputError("the mask must have an element for each token");
  }
  return {{tokens[0], tokens[2]}};
}

/// From the mask, each token's share of its sentence's mean.
void find_shares(const Launch& launch) {
  const auto mask = launch.input(0).values<const std::int64_t>();
  const auto shares = launch.output(0).values<float>();
  const auto length = static_cast<std::size_t>(launch.input(0).shape[1]);
  const float scale = launch.node().attribute("scale", 1.0F);

  for (std::size_t start = 0; start < mask.size(); start += length) {
    const auto sentence = mask.subspan(start, length);
    const auto count = static_cast<float>(std::reduce(sentence.begin(), sentence.end()));

    std::ranges::transform(sentence, &shares[start], [&](std::int64_t is_kept) {
      return static_cast<float>(is_kept) * scale / std::max(count, 1.0F);
    });
  }
}

void sum_tokens(const Launch& launch) {
  const auto tokens = launch.input(0).values<const float>();
  const auto shares = launch.input(1).values<const float>();
  const auto means = launch.output(0).values<float>();
  const auto length = static_cast<std::size_t>(launch.input(0).shape[1]);
  const auto width = static_cast<std::size_t>(launch.input(0).shape[2]);

  std::ranges::fill(means, 0.0F);
  for (std::size_t token = 0; token < shares.size(); ++token) {
    for (std::size_t column = 0; column < width; ++column) {
      means[token / length * width + column] += shares[token] * tokens[token * width + column];
    }
  }
}

/// Headrace plans the memory of the shares, and if the mask is a weight, finds them once, at load.
void convert(Lowering& lowering) {
  const auto tokens = lowering.input(0);
  const auto mask = lowering.input(1);

  const auto like_mask = lowering.derive_shape(
      DataType::float32, {mask}, [](const std::vector<Shape>& shapes) { return shapes[0]; });
  const auto shares = lowering.launch({"find_shares", &find_shares}, {mask}, {like_mask})[0];

  const auto means =
      lowering.launch({"sum_tokens", &sum_tokens}, {tokens, shares}, {lowering.output_shape(0)})[0];
  lowering.set_output(0, means);
}

}  // namespace

HEADRACE_PLUGIN(registry) {
  registry.add_operator(
      {.domain = "example", .type = "MeanPool", .shapes = &find_shapes, .converter = &convert});
}
