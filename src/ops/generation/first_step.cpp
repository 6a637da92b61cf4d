#include "ops/generation/first_step.h"

#include <algorithm>

#include "base/errors.h"
#include "graph/source.h"
#include "ops/shape/axes.h"

// The subgraphs' inputs go by their order, and the optional ones by their names, as in ONNX
// Runtime.

namespace headrace {
namespace {

using InputRole = DecoderInput::Role;

Term token_matrix(Expansion& node, Value* value, std::string_view name) {
  if (value->facts.dtype != DataType::int32) {
    fail<ModelError>("{} must hold int32, but holds {}", name, value->facts.dtype);
  }
  return expect_shape({node, value}, name, {any_size, any_size});
}

/// 1 for each token that is not the pad token.
Term unpadded(const Term& tokens) {
  const auto pad = tokens.node().definition().required<std::int64_t>("pad_token_id");
  return tokens.then(Function::equal, pad).then(Function::logical_not).to(DataType::int32);
}

Term running_sums(const Term& matrix) {
  return matrix.apply("CumSum", {matrix.like(1)});
}

Term checked_mask(const Term& tokens, Value* mask) {
  return expect_shape(token_matrix(tokens.node(), mask, "attention_mask"), "attention_mask",
                      {size_along(tokens, 0), size_along(tokens, 1)});
}

Term integers_like(Expansion& node, std::int64_t number, const std::vector<AxisSize>& sizes) {
  return repeat_to(size_list(node, {number}).to(DataType::int32), sizes);
}

Term start_tokens(const Term& encoder_input) {
  Expansion& node = encoder_input.node();
  return integers_like(node, node.definition().required<std::int64_t>("decoder_start_token_id"),
                       {size_along(encoder_input, 0), 1});
}

std::optional<std::int64_t> declared_size(const ValueInfo& value, std::size_t axis) {
  const auto* size = value.shape && axis < value.shape->size()
                         ? std::get_if<std::int64_t>(&(*value.shape)[axis])
                         : nullptr;
  return size != nullptr && *size > 0 ? std::optional(*size) : std::nullopt;
}

/// Binds the inputs of a decoder, one after the other.
class DecoderBinding {
 public:
  DecoderBinding(Expansion& node, const Term& prompts, bool takes_all_tokens)
      : node_(node), decoder_(node.definition().subgraph("decoder")), step_{.prompts = prompts} {
    if (decoder_.outputs.empty()) {
      fail<ModelError>("its decoder has no output");
    }
    add({takes_all_tokens ? InputRole::all_tokens : InputRole::last_token}, prompts, nullptr);
  }

  std::size_t cache_count() const { return decoder_.outputs.size() - 1; }

  bool is_next(std::string_view name) const {
    return arguments_.size() < decoder_.inputs.size() && next().name == name;
  }

  /// `argument` is for the first call, and `value` for those after it.
  void add(DecoderInput input, Value* argument, Value* value) {
    if (next().dtype != DataType::undefined && next().dtype != argument->facts.dtype) {
      fail<ModelError>("its decoder's input '{}' holds {}, but is given {}", next().name,
                       next().dtype, argument->facts.dtype);
    }

    input.facts = facts_of(input, argument->facts);
    step_.inputs.push_back(std::move(input));
    step_.values.push_back(value);
    arguments_.push_back(argument);
  }

  /// The caches before any token: [rows, heads, 0, size], with keys and values along one more axis
  /// in front if they are `stacked`.
  void add_empty_caches(bool are_stacked) {
    const std::size_t axis = are_stacked ? 1 : 0;
    for (std::size_t index = 0; index < cache_count(); ++index) {
      const auto size = [&](std::size_t of) {
        const auto found = declared_size(next(), of);
        return found ? found : declared_size(decoder_.outputs[1 + index], of);
      };
      const auto heads = size(axis + 1);
      const auto width = size(axis + 3);
      if (!heads || !width || next().dtype == DataType::undefined) {
        fail<ModelError>("its decoder must declare the type, heads and head size of '{}'",
                         next().name);
      }

      std::vector<AxisSize> sizes = {size_along({node_, step_.prompts}, 0), *heads, 0, *width};
      sizes.insert(sizes.begin(), axis, 2);
      const Term empty = repeat_to(size_list(node_, {0}).to(next().dtype), sizes);
      add({InputRole::cache, axis}, empty, nullptr);
    }
  }

  /// Those of a decoder that is written for a cache that stays in place.
  void add_buffer_inputs() {
    const Term prompts(node_, step_.prompts);
    if (is_next("past_sequence_length")) {
      add({InputRole::past_length}, integers_like(node_, 0, {1}), nullptr);
    }
    if (is_next("beam_width")) {
      const Term one = integers_like(node_, 1, {1});
      add({InputRole::whole}, one, one);
    }
    if (is_next("cache_indirection")) {
      add({InputRole::indirection},
          integers_like(node_, 0, {size_along(prompts, 0), 1, size_along(prompts, 1)}), nullptr);
    }
  }

  /// Where the encoder has made the first step.
  FirstStep after(Value* logits) {
    step_.logits = logits;
    return std::move(step_);
  }

  /// Makes the first step with a subgraph that has the decoder's inputs and outputs.
  FirstStep after(const GraphSource& first_decoder) {
    if (first_decoder.outputs.size() != decoder_.outputs.size()) {
      fail<ModelError>("its {} and its decoder must have the same outputs", first_decoder.name);
    }

    const std::vector<Value*> outputs =
        node_.scope().file().inline_subgraph(first_decoder, arguments_);
    std::size_t output = 1;
    for (std::size_t index = 0; index < step_.inputs.size(); ++index) {
      if (step_.inputs[index].role == InputRole::cache) {
        step_.values[index] = outputs[output++];
      }
    }
    return after(outputs.front());
  }

 private:
  const ValueInfo& next() const {
    if (arguments_.size() >= decoder_.inputs.size()) {
      fail<ModelError>("its decoder has too few inputs for its model_type");
    }
    return decoder_.inputs[arguments_.size()];
  }

  /// What holds at every later step.
  Facts facts_of(const DecoderInput& input, const Facts& first) const {
    Facts facts{.dtype = first.dtype, .shape = first.detached().shape};
    if (!facts.shape && next().shape) {
      facts.shape.emplace().resize(next().shape->size(), Dim::unknown());
    }
    if (!facts.shape || input.role == InputRole::whole || input.role == InputRole::past_length) {
      return facts;
    }

    Dims& shape = *facts.shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const bool is_row = axis == input.row_axis;
      const bool is_kept = input.role == InputRole::per_sample ||
                           (input.role == InputRole::cache && axis != input.row_axis + 2);

      if (is_row || !is_kept) {
        const bool is_one =
            input.role == InputRole::last_token || input.role == InputRole::position;
        shape[axis] = !is_row && is_one ? Dim(1) : Dim::unknown();
      } else if (const auto size = declared_size(next(), axis); size && !shape[axis].is_number()) {
        shape[axis] = *size;
      }
    }
    return facts;
  }

  Expansion& node_;
  const GraphSource& decoder_;
  FirstStep step_;
  std::vector<Value*> arguments_;
};

/// The encoder gives the keys and values that each layer's cross-attention reads. If it is given
/// the prompts, it makes the first step too, and gives the logits, its hidden states and the caches
/// before those. `mask` is null for speech.
FirstStep begin_with_encoder(const Term& input, Value* mask, const Term& prompts) {
  Expansion& node = input.node();
  const GraphSource& encoder = node.definition().subgraph("encoder");
  const GraphSource& decoder = node.definition().subgraph("decoder");

  std::vector<Value*> arguments = {input, mask};
  std::erase(arguments, nullptr);
  const bool makes_step = encoder.inputs.size() > arguments.size();
  if (makes_step) {
    arguments.push_back(prompts);
  }
  const std::vector<Value*> encoded = node.scope().file().inline_subgraph(encoder, arguments);

  DecoderBinding binding(node, prompts,
                         !decoder.inputs.empty() && declared_size(decoder.inputs[0], 1) != 1);
  const std::size_t first_cross = makes_step ? 2 + binding.cache_count() : 0;
  if (encoded.size() < first_cross) {
    fail<ModelError>("its encoder has too few outputs for its decoder");
  }

  const auto offer = [&](std::string_view name, Value* value) {
    if (value != nullptr && binding.is_next(name)) {
      binding.add({InputRole::per_sample}, value, value);
    }
  };
  offer("encoder_input_ids", input);
  offer("encoder_attention_mask", mask);
  offer("encoder_hidden_states", makes_step ? encoded[1] : nullptr);

  if (!makes_step) {
    binding.add_empty_caches(/*are_stacked=*/false);
  }
  for (std::size_t index = makes_step ? 2 : 0; index < encoded.size(); ++index) {
    binding.add({index < first_cross ? InputRole::cache : InputRole::per_sample}, encoded[index],
                encoded[index]);
  }
  binding.add_buffer_inputs();
  return makes_step ? binding.after(encoded.front()) : binding.after(decoder);
}

}  // namespace

FirstStep begin_decoder(Expansion& node, Value* mask) {
  const Term prompts = token_matrix(node, node.exact_input(0), "input_ids");
  const Term is_token = unpadded(prompts);
  const Term counts = running_sums(is_token);
  const Term visible = mask == nullptr ? is_token : checked_mask(prompts, mask);

  DecoderBinding binding(node, prompts, /*takes_all_tokens=*/false);
  binding.add({InputRole::position}, (counts - 1) * is_token, slice_axis(counts, 1, -1, INT64_MAX));
  binding.add({InputRole::growing_mask}, visible, visible);
  binding.add_empty_caches(/*are_stacked=*/true);
  binding.add_buffer_inputs();

  const Definition& definition = node.definition();
  const bool has_own =
      std::ranges::contains(*definition.subgraphs, "init_decoder", &GraphSource::name);
  return binding.after(definition.subgraph(has_own ? "init_decoder" : "decoder"));
}

FirstStep begin_text_encoder(Expansion& node, Value* mask) {
  const Term tokens = token_matrix(node, node.exact_input(0), "input_ids");
  const Term visible =
      mask == nullptr ? running_sums(unpadded(tokens)).at_most(1) : checked_mask(tokens, mask);
  return begin_with_encoder(tokens, visible, start_tokens(tokens));
}

FirstStep begin_speech_encoder(Expansion& node, Value* prompts) {
  const Term features =
      expect_shape({node, node.exact_input(0)}, "the features", {any_size, any_size, any_size});
  return begin_with_encoder(
      features, nullptr,
      prompts == nullptr ? start_tokens(features)
                         : expect_shape(token_matrix(node, prompts, "decoder_input_ids"),
                                        "decoder_input_ids", {size_along(features, 0), any_size}));
}

}  // namespace headrace
