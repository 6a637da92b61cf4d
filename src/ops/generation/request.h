#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "headrace/tensor.h"

namespace headrace {

using Tokens = std::vector<std::int32_t>;

/// Whisper's special tokens. One that the file does not name is -1.
struct WhisperTokens {
  std::int64_t start_of_transcript = -1;
  std::int64_t translate = -1;
  std::int64_t transcribe = -1;
  std::int64_t start_of_language_model = -1;
  std::int64_t no_timestamps = -1;

  /// All later tokens are timestamps too.
  std::int64_t first_timestamp = -1;
};

/// Draws from the likeliest tokens that together have the probability `top_p`.
struct NucleusSampling {
  float top_p = 0;

  /// The score of the others.
  float filter_value = 0;
  std::int64_t fewest_tokens = 0;

  /// Whether a token also stays if the likelier ones have exactly `top_p`.
  bool keeps_boundary = false;
};

/// What a node's attributes say of its search.
struct SearchSettings {
  bool has_beams = false;
  std::int32_t end_token = 0;
  std::int32_t pad_token = 0;

  /// No run of so many tokens comes twice. 0 allows all.
  std::int64_t unique_ngram_size = 0;

  /// Whether a sample is done once each beam has ended, even if a better end may come.
  bool stops_early = false;
  bool keeps_scores = false;
  float presence_penalty = 0;
  std::optional<NucleusSampling> sampling{};
  std::optional<WhisperTokens> whisper{};
};

/// The inputs of a search, as values of a graph or as tensors. All but the first three may be left
/// out.
template <class T>
struct SearchInputs {
  /// [samples, tokens], which each result begins with.
  T prompts{};

  /// [samples, 1, vocabulary], for the token after the prompt.
  T first_logits{};

  // Each of these has one element.

  T max_length{};
  T min_length{};
  T beams{};
  T results{};
  T length_penalty{};
  T repetition_penalty{};
  T temperature{};
  T logits_processor{};
  T seed{};

  /// [vocabulary], with 0 for a token that is never chosen.
  T vocabulary_mask{};

  /// [samples, vocabulary], the same for the first token.
  T first_mask{};

  /// [samples, vocabulary], by which the presence penalty is multiplied.
  T presence_mask{};

  /// In the order in which the node has them.
  std::vector<T*> all() {
    return {&prompts, &first_logits,    &max_length,         &min_length,   &beams,
            &results, &length_penalty,  &repetition_penalty, &temperature,  &logits_processor,
            &seed,    &vocabulary_mask, &first_mask,         &presence_mask};
  }
};

/// What one call asks for, checked.
struct SearchRequest : SearchSettings {
  /// Throws `InputError` for a number out of its range or a tensor of the wrong shape.
  SearchRequest(const SearchSettings& settings, const SearchInputs<Tensor>& inputs,
                std::int64_t vocabulary_size);

  /// A row is one beam of one sample.
  std::int64_t rows() const { return samples * beams; }

  std::int64_t samples = 0;
  std::int64_t vocabulary = 0;
  std::int64_t prompt_length = 0;
  std::int64_t max_length = 0;
  std::int64_t min_length = 0;
  std::int64_t beams = 1;
  std::int64_t results = 1;
  float length_penalty = 1;
  float repetition_penalty = 1;
  float temperature = 1;
  bool writes_timestamps = false;
  std::int64_t seed = 0;
  std::vector<std::int64_t> prompts;

  // Each is empty if it is left out.

  std::vector<std::int64_t> vocabulary_mask;
  std::vector<std::int64_t> first_mask;
  std::vector<std::int64_t> presence_mask;
};

}  // namespace headrace
