#include "ops/generation/request.h"

#include <cmath>
#include <limits>

#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"

namespace headrace {
namespace {

/// ONNX Runtime's limit. Choosing among the beams takes time by the square of their number.
constexpr std::int64_t most_beams = 128;

double setting_of(const Tensor& input, std::string_view name, double fallback) {
  if (!input) {
    return fallback;
  }
  if (input.element_count() != 1) {
    fail<InputError>("{} must have one element, but has {}", name, input.element_count());
  }

  const double number = read_numbers(input).front();
  if (!std::isfinite(number)) {
    fail<InputError>("{} must be finite, but is {}", name, number);
  }
  return number;
}

std::int64_t count_within(const Tensor& input, std::string_view name, std::int64_t lowest,
                          std::int64_t highest = std::numeric_limits<std::int32_t>::max()) {
  const double number = setting_of(input, name, static_cast<double>(lowest));
  if (number < static_cast<double>(lowest) || number > static_cast<double>(highest)) {
    fail<InputError>("{} must be from {} to {}, but is {}", name, lowest, highest, number);
  }
  return static_cast<std::int64_t>(number);
}

std::vector<std::int64_t> mask_of(const Tensor& input, std::string_view name, const Shape& shape) {
  if (!input) {
    return {};
  }
  if (input.shape() != shape) {
    fail<InputError>("{} must have the shape {}, but has {}", name, to_string(shape),
                     to_string(input.shape()));
  }
  return read_integers(input);
}

}  // namespace

SearchRequest::SearchRequest(const SearchSettings& settings, const SearchInputs<Tensor>& inputs,
                             std::int64_t vocabulary_size)
    : SearchSettings(settings),
      samples(inputs.prompts.shape()[0]),
      vocabulary(vocabulary_size),
      prompt_length(inputs.prompts.shape()[1]),
      max_length(count_within(inputs.max_length, "max_length", prompt_length + 1)),
      min_length(count_within(inputs.min_length, "min_length", 0)),
      beams(count_within(inputs.beams, "num_beams", 1, most_beams)),
      results(count_within(inputs.results, "num_return_sequences", 1, beams)),
      length_penalty(static_cast<float>(setting_of(inputs.length_penalty, "length_penalty", 1))),
      repetition_penalty(
          static_cast<float>(setting_of(inputs.repetition_penalty, "repetition_penalty", 1))),
      temperature(static_cast<float>(setting_of(inputs.temperature, "temperature", 1))),
      writes_timestamps(count_within(inputs.logits_processor, "logits_processor", 0) == 1 &&
                        whisper),
      seed(count_within(inputs.seed, "seed", 0)),
      prompts(read_integers(inputs.prompts)),
      vocabulary_mask(mask_of(inputs.vocabulary_mask, "vocab_mask", {vocabulary})),
      first_mask(mask_of(inputs.first_mask, "prefix_vocab_mask", {samples, vocabulary})),
      presence_mask(mask_of(inputs.presence_mask, "presence_mask", {samples, vocabulary})) {
  if (prompt_length == 0 || vocabulary < 2) {
    fail<InputError>("it needs a prompt, and a vocabulary of two tokens or more");
  }
  if (repetition_penalty <= 0) {
    fail<InputError>("repetition_penalty must be positive, but is {}", repetition_penalty);
  }
  if (writes_timestamps &&
      (whisper->first_timestamp <= 0 || whisper->first_timestamp >= vocabulary)) {
    fail<InputError>("timestamps need a beginning_timestamp_token_id within the vocabulary");
  }
}

}  // namespace headrace
