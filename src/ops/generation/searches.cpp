#include <limits>

#include "base/elements.h"
#include "ops/generation/generation.h"
#include "ops/microsoft.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

// ONNX Runtime's operators that generate a whole text in one call, with the model as subgraphs.

namespace headrace {
namespace {

/// The values of `model_type`.
enum class ModelType : std::uint8_t { decoder, text_encoder, speech_encoder };

ModelType model_type_of(const Definition& definition, ModelType fallback) {
  const std::int64_t number = definition.integer("model_type", static_cast<std::int64_t>(fallback));
  if (number < 0 || number > static_cast<std::int64_t>(ModelType::speech_encoder)) {
    fail<UnsupportedError>("the model_type {} is not supported", number);
  }
  return static_cast<ModelType>(number);
}

std::int32_t token_of(const Definition& definition, std::string_view name,
                      std::optional<std::int32_t> fallback = std::nullopt) {
  const std::int64_t token =
      fallback ? definition.integer(name, *fallback) : definition.required<std::int64_t>(name);
  if (token < fallback.value_or(0) || token > std::numeric_limits<std::int32_t>::max()) {
    fail<ModelError>("{} is {}, which is no token", name, token);
  }
  return static_cast<std::int32_t>(token);
}

SearchSettings common_settings(const Definition& definition) {
  // Only a model with an encoder needs it.
  definition.ignore({"decoder_start_token_id"});

  return {.end_token = token_of(definition, "eos_token_id"),
          .pad_token = token_of(definition, "pad_token_id"),
          .unique_ngram_size =
              std::max<std::int64_t>(definition.integer("no_repeat_ngram_size", 0), 0)};
}

WhisperTokens whisper_tokens(const Definition& definition) {
  return {.start_of_transcript = token_of(definition, "decoder_start_token_id", -1),
          .translate = token_of(definition, "translate_token_id", -1),
          .transcribe = token_of(definition, "transcribe_token_id", -1),
          .start_of_language_model = token_of(definition, "start_of_lm_token_id", -1),
          .no_timestamps = token_of(definition, "no_timestamps_token_id", -1),
          .first_timestamp = token_of(definition, "beginning_timestamp_token_id", -1)};
}

std::int64_t vocabulary_of(const Definition& definition) {
  return definition.integer("vocab_size", -1);
}

/// The probability that each sample's first token says that it has no speech.
Term no_speech_probabilities(const Term& logits) {
  Expansion& node = logits.node();
  const std::int64_t token = token_of(node.definition(), "no_speech_token_id");
  const std::int64_t vocabulary = vocabulary_of(node.definition());

  const Term last = slice_axis(logits, 1, -1, INT64_MAX).to(DataType::float32);
  const Term all = slice_axis(last, 2, 0, vocabulary > 0 ? vocabulary : INT64_MAX).apply("Softmax");
  return reshaped(take_along(all, 2, node.integers({token})), {-1});
}

/// WhisperBeamSearch has all that BeamSearch has, and more inputs and outputs.
void expand_beam_search(Expansion& node, ModelType fallback) {
  refuse_inputs(node, {{12, "cross_qk_layer_head"}, {13, "extra_decoding_ids"}});
  refuse_flags(node, {"decoder_output_cross_qk"});

  const Definition& definition = node.definition();
  SearchSettings settings = common_settings(definition);
  settings.has_beams = true;
  settings.stops_early = definition.integer("early_stopping", 0) == 1;

  FirstStep step;
  const ModelType type = model_type_of(definition, fallback);
  if (type == ModelType::speech_encoder) {
    settings.whisper = whisper_tokens(definition);
    step = begin_speech_encoder(node, node.optional_input(10));
  } else {
    refuse_inputs(node, {{10, "decoder_input_ids"}});
    step = type == ModelType::decoder ? begin_decoder(node, node.optional_input(9))
                                      : begin_text_encoder(node, node.optional_input(9));
  }

  std::vector<Value*> outputs = add_generation(node, settings, step,
                                               {.max_length = node.input(1),
                                                .min_length = node.optional_input(2),
                                                .beams = node.input(3),
                                                .results = node.input(4),
                                                .length_penalty = node.optional_input(5),
                                                .repetition_penalty = node.optional_input(6),
                                                .temperature = node.optional_input(14),
                                                .logits_processor = node.optional_input(11),
                                                .vocabulary_mask = node.optional_input(7),
                                                .first_mask = node.optional_input(8)},
                                               vocabulary_of(definition));

  // Only the last output reads it.
  definition.ignore({"no_speech_token_id"});
  if (node.has_output(4)) {
    // The decoder gives no scores of cross-attention, so there are none to collect.
    outputs.push_back(node.constant(Tensor::empty(DataType::float32, {0, 0, 0, 0, 0})));
    outputs.push_back(no_speech_probabilities({node, step.logits}));
  } else {
    refuse_output(node, 3, "cross_qk");
  }
  node.set_outputs(outputs);
}

/// Sampling has all that GreedySearch has, and two more inputs.
void expand_greedy_search(Expansion& node, const SearchSettings& settings, Value* temperature) {
  const ModelType type = model_type_of(node.definition(), ModelType::decoder);
  if (type != ModelType::decoder) {
    fail<UnsupportedError>("an encoder is not supported here; BeamSearch takes one");
  }

  node.set_outputs(add_generation(node, settings, begin_decoder(node, node.optional_input(6)),
                                  {.max_length = node.input(1),
                                   .min_length = node.optional_input(2),
                                   .repetition_penalty = node.optional_input(3),
                                   .temperature = temperature,
                                   .seed = node.optional_input(8),
                                   .vocabulary_mask = node.optional_input(4),
                                   .first_mask = node.optional_input(5),
                                   .presence_mask = node.optional_input(7)},
                                  vocabulary_of(node.definition())));
}

void expand_sampling(Expansion& node) {
  refuse_output(node, 1, "filtered_logits");

  const Definition& definition = node.definition();
  SearchSettings settings = common_settings(definition);
  settings.presence_penalty = definition.number("presence_penalty", 0);
  settings.sampling = {.top_p = definition.number("top_p", 0),
                       .filter_value = definition.number("filter_value", -1e20F),
                       .fewest_tokens = definition.integer("min_tokens_to_keep", 0),
                       .keeps_boundary = definition.flag("custom")};

  const Tensor temperature = make_scalar(DataType::float32, definition.number("temperature", 1));
  expand_greedy_search(node, settings, node.constant(temperature));
}

}  // namespace

void register_searches(Registrar& registrar) {
  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.add_expansion("BeamSearch", 1,
                          [](Expansion& node) { expand_beam_search(node, ModelType::decoder); });
  microsoft.add_expansion("GreedySearch", 1, [](Expansion& node) {
    expand_greedy_search(node, common_settings(node.definition()), nullptr);
  });
  microsoft.add_expansion("Sampling", 1, &expand_sampling);
  microsoft.add_expansion("WhisperBeamSearch", 1, [](Expansion& node) {
    expand_beam_search(node, ModelType::speech_encoder);
  });
}

}  // namespace headrace
