#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/errors.h"
#include "ops/generation/search.h"

namespace headrace {
namespace {

/// A softmax without its division.
std::vector<double> weights_of(std::span<const float> scores) {
  const double highest = std::ranges::max(scores);
  std::vector<double> weights(scores.size());
  std::ranges::transform(scores, weights.begin(),
                         [highest](float score) { return std::exp(score - highest); });
  return weights;
}

void keep_nucleus(const NucleusSampling& sampling, std::span<float> scores) {
  std::vector<std::int64_t> order(scores.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::int64_t token) { return scores[token]; });

  const std::vector<double> weights = weights_of(scores);
  const double wanted = sampling.top_p * std::accumulate(weights.begin(), weights.end(), 0.0);

  double likelier = 0;
  for (std::int64_t rank = 0; rank < std::ssize(order); ++rank) {
    const bool stays = sampling.keeps_boundary ? likelier <= wanted
                                               : likelier < wanted || rank < sampling.fewest_tokens;
    likelier += weights[order[rank]];
    if (!stays) {
      scores[order[rank]] = sampling.filter_value;
    }
  }
}

/// A number from 0 to 1, whose two digits are the generator's next results, the lesser first. ONNX
/// Runtime's is made so. The standard's distributions differ from one library's release to the
/// next.
double draw_share(std::minstd_rand0& generator) {
  constexpr double base = std::minstd_rand0::max() - std::minstd_rand0::min() + 1;
  const auto digit = [&] { return static_cast<double>(generator() - std::minstd_rand0::min()); };

  const double lesser = digit();
  return (lesser + digit() * base) / (base * base);
}

class GreedySearch final : public Search {
 public:
  explicit GreedySearch(const SearchRequest& request)
      : Search(request),
        results_(padding({request.samples, request.max_length})),
        generator_(request.seed) {}

  std::vector<Tensor> finish() override {
    for (std::int64_t row = 0; row < request().samples; ++row) {
      std::ranges::copy(sequences()[row],
                        &results_.values<std::int32_t>()[row * request().max_length]);
    }
    return {results_};
  }

 private:
  void choose(std::int64_t sample, std::span<float> scores) override {
    // A closed sample draws too, so that the others' numbers do not depend on when it ended.
    const double share = draw_share(generator_);
    if (!is_open(sample)) {
      return;
    }

    std::int64_t token = best_of(scores, 1).front().index;
    if (const std::optional<NucleusSampling>& sampling = request().sampling) {
      keep_nucleus(*sampling, scores);
      token = token_at(share, scores);
    }

    if (token == request().end_token) {
      close(sample);
    } else {
      continue_row(sample, sample, token);
    }
  }

  /// The token at which the probabilities add up to more than `share`.
  static std::int64_t token_at(double share, std::span<const float> scores) {
    std::vector<double> sums = weights_of(scores);
    std::partial_sum(sums.begin(), sums.end(), sums.begin());
    if (std::isnan(sums.back())) {
      fail<InputError>("no token can be drawn, since the highest score is infinite");
    }
    return std::upper_bound(sums.begin(), sums.end() - 1, share * sums.back()) - sums.begin();
  }

  Tensor results_;

  /// The one that ONNX Runtime has on Linux, so that a seed gives the same text.
  std::minstd_rand0 generator_;
};

}  // namespace

std::unique_ptr<Search> make_greedy_search(const SearchRequest& request) {
  return std::make_unique<GreedySearch>(request);
}

}  // namespace headrace
