#pragma once

#include "ops/generation/decoder_input.h"
#include "ops/pointwise/term.h"

// The step that reads the prompt runs once, and once for all beams. So it is no nested program: the
// encoder and the first call of the decoder are inlined, and are rewritten as any other nodes are.

namespace headrace {

/// What the first step leaves to the search.
struct FirstStep {
  /// [samples, tokens] of int32, which the results begin with.
  Value* prompts = nullptr;

  /// [samples, tokens, vocabulary].
  Value* logits = nullptr;

  /// One for each input of the subgraph `decoder`, and the value that it is made from, if any.
  std::vector<DecoderInput> inputs{};
  std::vector<Value*> values{};
};

/// For a decoder alone, as GPT-2 is. Without a mask, which may be null, pad tokens are hidden.
FirstStep begin_decoder(Expansion& node, Value* mask);

/// For T5 and BART. Without a mask, the pad tokens before the first other one are hidden.
FirstStep begin_text_encoder(Expansion& node, Value* mask);

/// For Whisper. Without prompts, the decoder starts from its start token.
FirstStep begin_speech_encoder(Expansion& node, Value* prompts);

}  // namespace headrace
