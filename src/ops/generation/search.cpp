#include "ops/generation/search.h"

#include <cmath>

#include "base/errors.h"
#include "ops/generation/token_rules.h"

namespace headrace {

Search::Search(const SearchRequest& request)
    : request_(request),
      parents_(request.rows()),
      next_tokens_(request.rows()),
      is_open_(request.samples, true),
      open_samples_(request.samples),
      length_(request.prompt_length) {
  sequences_.reserve(request.rows());
  for (std::int64_t row = 0; row < request.rows(); ++row) {
    const auto prompt = request.prompts.begin() + row / request.beams * length_;
    sequences_.emplace_back(prompt, prompt + length_);
  }
}

void Search::advance(std::span<float> scores) {
  const std::int64_t vocabulary = request_.vocabulary;
  for (std::int64_t row = 0; row < request_.rows(); ++row) {
    checkpoint();
    apply_token_rules(request_, row / request_.beams, sequences_[row],
                      scores.subspan(row * vocabulary, vocabulary));
    continue_row(row, row, request_.pad_token);
  }

  const std::int64_t count = request_.beams * vocabulary;
  for (std::int64_t sample = 0; sample < request_.samples; ++sample) {
    checkpoint();
    choose(sample, scores.subspan(sample * count, count));
  }

  std::vector<Tokens> longer;
  longer.reserve(sequences_.size());
  for (std::int64_t row = 0; row < request_.rows(); ++row) {
    longer.emplace_back(sequences_[parents_[row]]).push_back(next_tokens_[row]);
  }
  sequences_ = std::move(longer);
  ++length_;
}

std::vector<Search::Candidate> Search::best_of(std::span<const float> scores, std::size_t count) {
  std::vector<Candidate> best;
  best.reserve(count + 1);

  for (std::int64_t index = 0; index < std::ssize(scores); ++index) {
    const float score = scores[index];
    if (best.size() == count && score <= best.back().score) {
      continue;
    }
    if (std::isnan(score)) {
      fail<InputError>("the decoder gives NaN as a token's score");
    }

    best.insert(std::ranges::upper_bound(best, score, std::greater(), &Candidate::score),
                {score, index});
    best.resize(std::min(best.size(), count));
  }
  return best;
}

void Search::close(std::int64_t sample) {
  is_open_[sample] = false;
  --open_samples_;
}

void Search::continue_row(std::int64_t row, std::int64_t parent, std::int64_t token) {
  parents_[row] = parent;
  next_tokens_[row] = static_cast<std::int32_t>(token);
}

Tensor Search::padding(const Shape& shape) const {
  Tensor result = Tensor::empty(DataType::int32, shape);
  std::ranges::fill(result.values<std::int32_t>(), request_.pad_token);
  return result;
}

}  // namespace headrace
