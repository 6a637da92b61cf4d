#include <algorithm>
#include <cmath>

#include "ops/generation/search.h"

namespace headrace {
namespace {

/// All beams of a sample begin alike, so all but the first start this far behind.
constexpr float handicap = -1e9F;

class BeamSearch final : public Search {
 public:
  explicit BeamSearch(const SearchRequest& request)
      : Search(request),
        sums_(request.rows(), handicap),
        hypotheses_(request.samples),
        results_(padding({request.samples, request.results, request.max_length})),
        step_scores_(
            Tensor::empty(DataType::float32,
                          {request.keeps_scores ? request.max_length - request.prompt_length : 0,
                           request.samples, request.beams, request.vocabulary})) {
    std::ranges::fill(step_scores_.values<float>(), 0.0F);
    for (std::int64_t sample = 0; sample < request.samples; ++sample) {
      sums_[sample * request.beams] = 0;
    }
  }

  std::vector<Tensor> finish() override {
    for (std::int64_t row = 0; row < request().rows(); ++row) {
      if (is_open(row / request().beams)) {
        add_hypothesis(row, sums_[row]);
      }
    }

    const Tensor scores = Tensor::empty(DataType::float32, {request().samples, request().results});
    for (std::int64_t index = 0; index < scores.element_count(); ++index) {
      const Hypothesis& best = hypotheses_[index / request().results][index % request().results];
      std::ranges::copy(best.tokens,
                        &results_.values<std::int32_t>()[index * request().max_length]);
      scores.values<float>()[index] = best.score;
    }
    return {results_, scores, step_scores_};
  }

 private:
  /// A sequence that has ended. It is stored without its end token.
  struct Hypothesis {
    float score = 0;
    Tokens tokens;
  };

  void choose(std::int64_t sample, std::span<float> scores) override {
    if (!is_open(sample)) {
      return;
    }

    const std::int64_t beams = request().beams;
    const std::int64_t first_row = sample * beams;
    add_sums(first_row, scores);

    // Each beam can end in one way, so this many leave enough that go on.
    const std::vector<Candidate> best = best_of(scores, 2 * beams);
    for (std::int64_t rank = 0, filled = 0; filled < beams; ++rank) {
      const std::int64_t parent = first_row + best[rank].index / request().vocabulary;
      const std::int64_t token = best[rank].index % request().vocabulary;

      if (token != request().end_token) {
        sums_[first_row + filled] = best[rank].score;
        continue_row(first_row + filled++, parent, token);
      } else if (rank < beams) {
        add_hypothesis(parent, best[rank].score);
      }
    }

    const std::vector<Hypothesis>& ended = hypotheses_[sample];
    if (std::ssize(ended) == beams &&
        (request().stops_early || ended.back().score >= by_length(best.front().score))) {
      close(sample);
    }
  }

  /// Turns the scores of tokens into those of whole sequences.
  void add_sums(std::int64_t first_row, std::span<float> scores) const {
    const std::int64_t vocabulary = request().vocabulary;
    for (std::int64_t beam = 0; beam < request().beams; ++beam) {
      const float sum = sums_[first_row + beam];
      for (float& score : scores.subspan(beam * vocabulary, vocabulary)) {
        score += sum;
      }
    }

    if (request().keeps_scores) {
      const std::int64_t row = (length() - request().prompt_length) * request().rows() + first_row;
      std::ranges::copy(scores, &step_scores_.values<float>()[row * vocabulary]);
    }
  }

  float by_length(float sum) const {
    return sum / std::pow(static_cast<float>(length()), request().length_penalty);
  }

  void add_hypothesis(std::int64_t row, float sum) {
    std::vector<Hypothesis>& ended = hypotheses_[row / request().beams];
    const float score = by_length(sum);

    const auto is_worse = [score](const Hypothesis& other) { return other.score < score; };
    ended.insert(std::ranges::find_if(ended, is_worse), {score, sequences()[row]});
    ended.resize(std::min(std::ssize(ended), request().beams));
  }

  /// Each row's log probability.
  std::vector<float> sums_;

  /// Each sample's best, in order.
  std::vector<std::vector<Hypothesis>> hypotheses_;
  Tensor results_;
  Tensor step_scores_;
};

}  // namespace

std::unique_ptr<Search> make_beam_search(const SearchRequest& request) {
  return std::make_unique<BeamSearch>(request);
}

}  // namespace headrace
