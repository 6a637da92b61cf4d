#include "ops/generation/token_rules.h"

#include <cmath>
#include <limits>

namespace headrace {
namespace {

constexpr float ruled_out = std::numeric_limits<float>::lowest();

/// Whisper's first timestamp is at most one second, in steps of 20 ms.
constexpr std::int64_t latest_first_timestamp = 50;

/// The tokens from `first` up to `end`, as far as the vocabulary has them.
void rule_out(std::span<float> scores, std::int64_t first, std::int64_t end) {
  for (std::int64_t token = std::max<std::int64_t>(first, 0);
       token < std::min(end, std::ssize(scores)); ++token) {
    scores[token] = ruled_out;
  }
}

void rule_out(std::span<float> scores, std::int64_t token) {
  rule_out(scores, token, token + 1);
}

void keep_allowed(std::span<float> scores, const std::int64_t* mask) {
  for (std::size_t token = 0; token < scores.size(); ++token) {
    scores[token] = mask[token] == 0 ? ruled_out : scores[token];
  }
}

void penalize_repeats(Tokens sequence, float penalty, std::span<float> scores) {
  std::ranges::sort(sequence);
  sequence.erase(std::unique(sequence.begin(), sequence.end()), sequence.end());

  for (const std::int32_t token : sequence) {
    if (token >= 0 && token < std::ssize(scores)) {
      scores[token] = scores[token] < 0 ? scores[token] * penalty : scores[token] / penalty;
    }
  }
}

/// Timestamps come in pairs, but for the first, and never go back.
void order_timestamps(const SearchRequest& request, const WhisperTokens& special,
                      const Tokens& sequence, std::span<float> scores) {
  const std::int64_t first = special.first_timestamp;
  const auto is_timestamp = [first](std::int32_t token) { return token >= first; };
  const bool has_begun = std::any_of(sequence.begin(), sequence.end() - 1, is_timestamp);

  rule_out(scores, special.no_timestamps);
  rule_out(scores, special.start_of_language_model);
  if (has_begun) {
    rule_out(scores, special.start_of_transcript);
    rule_out(scores, special.translate);
    rule_out(scores, special.transcribe);
  } else {
    rule_out(scores, first + latest_first_timestamp + 1, request.vocabulary);
  }

  const bool needs_partner =
      has_begun && is_timestamp(sequence.back()) && !is_timestamp(sequence.end()[-2]);
  if (needs_partner) {
    rule_out(scores, 0, request.end_token);
  } else if (is_timestamp(sequence.back())) {
    rule_out(scores, first, request.vocabulary);
  }

  const auto latest = std::find_if(sequence.rbegin(), sequence.rend(), is_timestamp);
  if (latest != sequence.rend()) {
    rule_out(scores, first, std::int64_t{*latest} + (needs_partner ? 0 : 1));
  }
}

/// A timestamp comes next if all of them together are likelier than any other token.
void prefer_timestamps(std::int64_t first, std::span<float> scores) {
  const std::span timestamps = scores.subspan(first);
  const float highest = std::ranges::max(timestamps);
  if (highest <= ruled_out) {
    return;
  }

  float sum = 0;
  for (const float score : timestamps) {
    sum += std::exp(score - highest);
  }
  if (highest + std::log(sum) > std::ranges::max(scores.first(first))) {
    rule_out(scores, 0, first);
  }
}

}  // namespace

void apply_token_rules(const SearchRequest& request, std::int64_t sample, const Tokens& sequence,
                       std::span<float> scores) {
  if (request.repetition_penalty != 1) {
    penalize_repeats(sequence, request.repetition_penalty, scores);
  }
  for_each_repeating_token(std::span(sequence), request.unique_ngram_size,
                           [&](std::int32_t token) { rule_out(scores, token); });

  const std::int64_t row = sample * request.vocabulary;
  if (!request.vocabulary_mask.empty()) {
    keep_allowed(scores, request.vocabulary_mask.data());
  }
  if (!request.first_mask.empty() && std::ssize(sequence) == request.prompt_length) {
    keep_allowed(scores, &request.first_mask[row]);
  }
  if (std::ssize(sequence) < request.min_length) {
    rule_out(scores, request.end_token);
  }

  // Whisper's callers give a temperature of 0 for none.
  if (request.temperature > 0 && request.temperature != 1) {
    for (float& score : scores) {
      score /= request.temperature;
    }
  }
  if (!request.presence_mask.empty()) {
    for (std::int64_t token = 0; token < request.vocabulary; ++token) {
      scores[token] -=
          static_cast<float>(request.presence_mask[row + token]) * request.presence_penalty;
    }
  }

  if (request.writes_timestamps && request.whisper) {
    order_timestamps(request, *request.whisper, sequence, scores);
    prefer_timestamps(request.whisper->first_timestamp, scores);
  }
}

}  // namespace headrace
