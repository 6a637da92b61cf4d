#include "rewrite/liveness/sequences.h"

#include "ops/neural/attention.h"
#include "ops/shape/reshaping.h"
#include "rewrite/liveness/masks.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/replacement.h"

namespace headrace {
namespace {

/// Looks through what may be done to attention's weights, such as a mask or a quantization.
const Node* find_softmax_behind(const Value* weights) {
  constexpr int most_steps = 3;
  const Node* node = weights->producer;

  for (int step = 0; step < most_steps && node != nullptr && node->findings.depth.empty(); ++step) {
    if (is_standard(*node, "Softmax")) {
      return node;
    }
    node = node->inputs.empty() || node->inputs[0] == nullptr ? nullptr : node->inputs[0]->producer;
  }
  return nullptr;
}

bool is_layout_of_rows(const Value* value, const AxisPart& tokens) {
  return tokens.axis == 0 ? tokens.inner == 1 : tokens.is_whole(value);
}

AxisPart samples_of(const Value* value, const AxisPart& tokens) {
  return {0, sizes_of_rows(value, tokens)[0], tokens.axis == 0 ? tokens.size : 1};
}

std::optional<Reads> reshape_by_rows(const Node& node, const AxisPart& tokens) {
  const std::optional<InputParts> parts = trace_back(node, tokens);
  if (!parts || !is_layout_of_rows(node.inputs[0], *parts->front())) {
    return std::nullopt;
  }

  // Samples are the major part of both shapes, so equal numbers of them are the same ones.
  const AxisPart& part = *parts->front();
  if (sizes_of_rows(node.inputs[0], part) != sizes_of_rows(node.output(), tokens)) {
    return std::nullopt;
  }

  Reads reads(node.inputs.size());
  reads[0] = {Read::Kind::aligned, part};
  return reads;
}

/// From where the result's tokens and samples come in one input.
std::optional<Read> read_of(const Node& node, const AxisPart& rows, std::size_t input,
                            const std::optional<AxisPart>& tokens,
                            const std::optional<AxisPart>& samples) {
  const bool has_tokens = tokens && tokens->size != 1;
  const bool has_samples = samples && samples->size != 1;
  if (!has_tokens && !has_samples) {
    return Read();
  }

  // The right operand of a product has no rows of its own.
  if (input == 1 && !node.findings.depth.empty()) {
    return std::nullopt;
  }

  const bool has_one_sample = sizes_of_rows(node.output(), rows)[0] == 1;
  if (has_tokens && samples && (has_samples || has_one_sample)) {
    const bool is_alike = samples->axis == 0 && (tokens->axis == 0) == (rows.axis == 0);
    return is_alike ? std::optional(Read{Read::Kind::aligned, *tokens}) : std::nullopt;
  }

  const std::size_t rank = node.inputs[input]->facts.shape->size();
  const std::size_t lacking = node.output()->facts.shape->size() - rank;
  const bool broadcasts = has_tokens
                              ? tokens->axis + lacking == rows.axis && (samples || lacking > 0)
                              : tokens && tokens->axis == rows.axis && lacking == 0;
  return rows.axis > 0 && broadcasts ? std::optional(Read{Read::Kind::broadcast, rows})
                                     : std::nullopt;
}

}  // namespace

bool is_dynamic_quantization(const Node& node) {
  return is_standard(node, "DynamicQuantizeLinear");
}

Dims sizes_of_rows(const Value* value, const AxisPart& tokens) {
  const Dim& first = (*value->facts.shape)[0];
  return {tokens.axis == 0 ? divide_exactly(first, tokens.size).value() : first, tokens.size};
}

std::optional<Reads> read_by_rows(const Node& node, const AxisPart& tokens) {
  if (!has_ranks(node) || !is_layout_of_rows(node.output(), tokens) || !has_twins(node, 0) ||
      !has_twins(node, tokens.axis)) {
    return std::nullopt;
  }
  if (node.as<Reshaping>() != nullptr) {
    return reshape_by_rows(node, tokens);
  }

  Reads reads(node.inputs.size());
  if (is_dynamic_quantization(node)) {
    reads[0] = {Read::Kind::aligned, tokens};
    return reads;
  }

  const std::optional<InputParts> token_parts = trace_back(node, tokens);
  const std::optional<InputParts> sample_parts =
      trace_back(node, samples_of(node.output(), tokens));
  if (!token_parts || !sample_parts) {
    return std::nullopt;
  }

  const std::size_t count = node.as<FusedAttention>() != nullptr ? 1 : reads.size();
  for (std::size_t input = 0; input < count; ++input) {
    const std::optional<Read> read =
        read_of(node, tokens, input, (*token_parts)[input], (*sample_parts)[input]);
    if (!read) {
      return std::nullopt;
    }
    reads[input] = *read;
  }

  const bool reads_rows = std::ranges::contains(reads, Read::Kind::aligned, &Read::kind);
  return reads_rows ? std::optional(reads) : std::nullopt;
}

Sequences::Sequences(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if (node.as<FusedAttention>() != nullptr) {
      attentions_.push_back(&node);
    } else if (unfused_ == nullptr && !node.findings.depth.empty()) {
      unfused_ = find_softmax_behind(node.inputs[0]);
    }
  }
  if (attentions_.empty()) {
    return;
  }

  trace_data(graph);
  MaskReader reader;

  for (const Node* attention : attentions_) {
    const auto& operation = *attention->as<FusedAttention>();
    const std::span<Value* const> operands = operation.score_operands(*attention);
    const std::size_t rank = attention->output()->facts.shape->size();
    const Value* queries = attention->inputs[0];

    if (rank < 3 ||
        !std::ranges::all_of(
            operands, [&](Value* value) { return is_early(value); }) ||
        !reader.can_hide_keys(operation.parameters().scores, operands)) {
      continue;
    }

    masks_[attention] = {{operation.parameters().scores, rank}, {operands.begin(), operands.end()}};
    if (queries->facts.shape->size() == rank && has_several((*queries->facts.shape)[rank - 2]) &&
        !rows_.contains(queries)) {
      spread_from(queries);
    }
  }

  for (auto& [attention, mask] : masks_) {
    mask.parameters.queries_are_tokens = attends_to_itself(*attention);
  }
}

void Sequences::trace_data(const Graph& graph) {
  for (const NamedValue& input : graph.inputs()) {
    data_.insert(input.value);
  }

  for (const Node& node : graph.nodes()) {
    const auto reads_any = [&](const FlatSet<const Value*>& values) {
      return std::ranges::any_of(node.inputs, [&](Value* input) { return values.contains(input); });
    };

    if (node.as<FusedAttention>() != nullptr || reads_any(late_)) {
      late_.insert(node.outputs.begin(), node.outputs.end());
    }
    if (!node.op->operation->reads_only_shapes() && reads_any(data_)) {
      data_.insert(node.outputs.begin(), node.outputs.end());
    }
  }
}

void Sequences::spread_from(const Value* queries) {
  std::vector<const Value*> waiting;
  FlatSet<const Node*> seen;

  const auto reach = [&](const Value* value, const AxisPart& tokens) {
    if (value->facts.shape != Dims() && rows_.try_emplace(value, Demand{count_, tokens}).second) {
      waiting.push_back(value);
    }
  };

  const auto cross = [&](const Node& node, const AxisPart& tokens) {
    const std::optional<Reads> reads = read_by_rows(node, tokens);
    for (std::size_t input = 0; reads && input < reads->size(); ++input) {
      if ((*reads)[input].kind == Read::Kind::aligned) {
        reach(node.inputs[input], (*reads)[input].part);
      }
    }
    for (std::size_t output = 0; reads && output < node.outputs.size(); ++output) {
      reach(node.outputs[output], tokens);
    }
  };

  reach(queries, AxisPart::whole(queries, queries->facts.shape->size() - 2));

  while (!waiting.empty()) {
    const Value* value = waiting.back();
    const AxisPart tokens = rows_.at(value).part;
    waiting.pop_back();

    if (value->producer != nullptr && seen.insert(value->producer).second) {
      cross(*value->producer, tokens);
    }

    for (const Node* user : value->users) {
      const std::size_t input = std::ranges::find(user->inputs, value) - user->inputs.begin();
      if (seen.contains(user) || !has_ranks(*user) ||
          (input > 0 && user->as<FusedAttention>() != nullptr)) {
        continue;
      }

      const std::optional<AxisPart> passed =
          is_dynamic_quantization(*user) ? tokens : trace_forward(*user, input, tokens);
      if (passed && passed->size != 1) {
        seen.insert(user);
        cross(*user, *passed);
      }
    }
  }
  ++count_;
}

std::optional<Demand> Sequences::rows_of(const Value* value) const {
  const auto found = rows_.find(value);
  return found == rows_.end() ? std::nullopt : std::optional(found->second);
}

bool Sequences::has_early_sizes(const Value* value) const {
  const Dims& shape = *value->facts.shape;
  return can_be_computed(shape) &&
         all_symbols_of(shape, [&](const Value* owner) { return is_early(owner); });
}

const Mask* Sequences::mask_of(const Node& attention) const {
  const auto found = masks_.find(&attention);
  return found == masks_.end() ? nullptr : &found->second;
}

bool Sequences::has_padding(const Node& attention) const {
  const Mask* mask = mask_of(attention);
  return mask != nullptr &&
         std::ranges::any_of(mask->operands, [&](Value* operand) { return is_data(operand); });
}

std::string Sequences::explain_lack_of_padding() const {
  if (attentions_.empty() && unfused_ != nullptr) {
    return fmt::format("the attention around {} is not fused, so its mask is not known",
                       unfused_->describe());
  }
  if (attentions_.empty()) {
    return "the graph has no attention, and so no mask that hides tokens";
  }

  const auto padded =
      std::ranges::find_if(attentions_, [&](const Node* node) { return has_padding(*node); });
  if (padded == attentions_.end()) {
    return fmt::format(
        "no attention has a mask from the inputs that hides keys, by lowering their scores by {} "
        "or "
        "more",
        hiding_distance);
  }
  return fmt::format(
      "the keys of {} are not just the tokens of its queries, with samples along the first axis",
      (*padded)->describe());
}

std::optional<std::size_t> Sequences::sequence_of_keys(const Node& attention) const {
  const std::optional<Demand> keys = rows_of(attention.inputs[1]);
  const std::size_t rank = attention.output()->facts.shape->size();

  for (std::size_t input = 1; input < attention.inputs.size(); ++input) {
    const Value* operand = attention.inputs[input];
    const std::optional<std::size_t> axis =
        attention.as<FusedAttention>()->key_axis(attention, input);

    if (axis && (!keys || *axis == 0 || operand->facts.shape->size() < rank ||
                 rows_of(operand) != Demand{keys->set, AxisPart::whole(operand, *axis)})) {
      return std::nullopt;
    }
  }
  return keys->set;
}

bool Sequences::attends_to_itself(const Node& attention) const {
  const std::optional<Demand> rows = rows_of(attention.output());
  return rows && rows->set == sequence_of_keys(attention) &&
         rows->part.axis + 2 == attention.output()->facts.shape->size();
}

}  // namespace headrace
