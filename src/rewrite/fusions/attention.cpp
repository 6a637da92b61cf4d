#include "ops/neural/attention.h"

#include <cmath>
#include <ranges>

#include "base/elements.h"
#include "ops/math/matmul.h"
#include "rewrite/fusions/repeated_heads.h"
#include "rewrite/matching/formula.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/rewrites.h"

// Finds MatMul -> any pointwise program -> Softmax -> MatMul. Scales and masks of every kind are
// just that program, so there is no list of mask patterns to keep up.

namespace headrace {
namespace {

bool is_private_product(const Value* value, const Node& user) {
  return value->producer != nullptr && MatMul::is_plain_product(*value->producer) &&
         value->is_used_only_by(user);
}

/// Whether the value's size grows with the product of two lengths.
bool is_quadratic(const Value* value) {
  const std::optional<Dims>& shape = value->facts.shape;
  return shape && shape->size() >= 2 && !shape->back().is_number() &&
         !(*shape)[shape->size() - 2].is_number();
}

/// A mask that is made from vectors, such as a causal one from two ranges, is computed by tile,
/// even if every layer then does so again.
bool is_made_from_vectors(const Value* value, int depth = 4) {
  if (!is_quadratic(value) || depth == 0 || producer_as<Pointwise>(value) == nullptr) {
    return false;
  }

  return std::ranges::all_of(value->producer->inputs, [&](const Value* input) {
    return !is_quadratic(input) || is_made_from_vectors(input, depth - 1);
  });
}

/// So is a short function that is larger than all its inputs, such as the sum of a bias for each
/// head and a mask for each sample.
bool joins_smaller_masks(const Value* value) {
  const auto* pointwise = producer_as<Pointwise>(value);
  return pointwise != nullptr && is_quadratic(value) &&
         pointwise->program().instruction_count <= 2 &&
         std::ranges::all_of(value->producer->inputs,
                             [&](const Value* input) { return is_repeated(input, value); });
}

Formula::Compiled compile_with_masks(Formula formula, Value* product) {
  Formula::Compiled compiled = formula.compile(product).value();

  while (true) {
    const auto mask = std::ranges::find_if(compiled.inputs, [](const Value* input) {
      return is_made_from_vectors(input) || joins_smaller_masks(input);
    });
    if (mask == compiled.inputs.end()) {
      return compiled;
    }

    formula.absorb_producer(*mask);
    std::optional<Formula::Compiled> larger = formula.compile(product);
    if (!larger) {
      return compiled;
    }
    compiled = std::move(*larger);
  }
}

/// Takes a constant factor off the query or the key, and puts it on `scale`.
Value* without_factor(Value* operand, double& scale) {
  const std::optional<ValueAndNumber> product = with_number(operand, Function::multiply);
  if (!product || !same_shape(product->value, operand) ||
      !std::isnormal(static_cast<float>(scale * product->number))) {
    return operand;
  }

  scale *= product->number;
  return product->value;
}

/// The product of queries and keys behind the softmax's input, or null.
Value* find_product(Value* scores, const Node& softmax) {
  if (is_private_product(scores, softmax)) {
    return scores;
  }

  const Node* program = scores->producer;
  if (producer_as<Pointwise>(scores) == nullptr || !scores->is_used_only_by(softmax)) {
    return nullptr;
  }

  const auto found = std::ranges::find_if(
      program->inputs, [&](const Value* input) { return is_private_product(input, *program); });
  return found == program->inputs.end() ? nullptr : *found;
}

/// If `value` is `select(is_nan(weights), 0, weights)`, that is `weights`. Else it is null.
Value* find_guarded_weights(const Value* value) {
  const Node* node = value->producer;
  const auto* pointwise = producer_as<Pointwise>(value);
  if (pointwise == nullptr || pointwise->program().instruction_count != 2 ||
      node->inputs.size() != 2) {
    return nullptr;
  }

  const Instruction& test = pointwise->program().instructions()[0];
  const Instruction& choice = pointwise->program().instructions()[1];
  const auto [condition, if_true, if_false] = choice.operands;

  // The inputs are registers 0 and 1, and the test is register 2.
  const bool is_guard = test.function == Function::is_nan && choice.function == Function::select &&
                        condition == 2 && if_false == test.operands[0] &&
                        number_of(node->inputs[if_true]) == 0 &&
                        same_shape(node->inputs[if_false], value);
  return is_guard ? node->inputs[if_false] : nullptr;
}

/// Whether a Softmax gives the value, and mixes no axis but the last.
bool is_softmax_of_rows(const Value* value) {
  const std::size_t last = value->facts.shape->size() - 1;
  return produced_by(value, "Softmax") != nullptr &&
         value->producer->findings.axis_links.size() == last &&
         value->producer->findings.axis_links.back().output_axis + 1 == last;
}

/// Whether the value goes to that one input of a node, and nowhere else.
bool has_one_reader(const Value* value) {
  return value->users.size() == 1 && !value->is_output;
}

/// A softmax, and the node that gives it its scores and nothing else.
struct Softmax {
  Value* scores = nullptr;
  const Node* reader = nullptr;

  /// Unless null, one more score for each row, whose weight is dropped.
  Value* sinks = nullptr;
};

/// Whether the node takes all but the last of each row.
bool drops_last_column(const Node& slice) {
  const auto holds = [&](std::size_t input, std::int64_t number) {
    const Value* value = input < slice.inputs.size() ? slice.inputs[input] : nullptr;
    return value != nullptr && value->is_constant() &&
           read_integers(value->facts.elements) == std::vector{number};
  };

  const std::int64_t last = std::ssize(*slice.output()->facts.shape) - 1;
  const bool has_steps = slice.inputs.size() > 4 && slice.inputs[4] != nullptr;
  return holds(1, 0) && holds(2, -1) && (holds(3, -1) || holds(3, last)) &&
         (!has_steps || holds(4, 1));
}

std::optional<Softmax> find_softmax(const Value* weights, bool takes_sinks) {
  const Node* slice = takes_sinks ? produced_by(weights, "Slice") : nullptr;
  const bool has_sinks = slice != nullptr && has_one_reader(weights) && drops_last_column(*slice);
  weights = has_sinks ? slice->inputs[0] : weights;

  if (!is_softmax_of_rows(weights) || !has_one_reader(weights)) {
    return std::nullopt;
  }
  Value* input = weights->producer->inputs[0];
  if (!has_sinks) {
    return Softmax{input, weights->producer};
  }

  const Node* concat = produced_by(input, "Concat");
  if (concat == nullptr || concat->inputs.size() != 2 || !has_one_reader(input)) {
    return std::nullopt;
  }

  const std::optional<Dims>& shape = concat->inputs[1]->facts.shape;
  const auto links_last_axis = [&](const AxisLink& link) {
    return link.output_axis + 1 == shape->size();
  };
  const bool adds_one_column = shape && shape->back() == 1 &&
                               !concat->findings.axis_links.empty() &&
                               std::ranges::none_of(concat->findings.axis_links, links_last_axis);
  return adds_one_column ? std::optional(Softmax{concat->inputs[0], concat, concat->inputs[1]})
                         : std::nullopt;
}

/// With one more input, which nothing reads.
PointwiseProgram with_sinks(PointwiseProgram program) {
  for (Instruction& instruction : std::span(program.storage).first(program.instruction_count)) {
    for (std::uint8_t& operand :
         std::span(instruction.operands).first(instruction.sources().size())) {
      operand += operand >= program.input_count ? 1 : 0;
    }
  }
  ++program.input_count;
  return program;
}

/// The nodes that make the operand a view of another value, the last first.
std::vector<const Node*> views_behind(const Value* operand) {
  std::vector<const Node*> views;
  for (const Node* node = operand->producer;
       node != nullptr && node->findings.is_view && node->outputs.size() == 1;
       node = node->inputs[0]->producer) {
    views.push_back(node);
  }
  return views;
}

/// If the operand is a view of float16 that was widened, the same view of the float16. Else null.
Value* view_of_halves(Graph& graph, Node& next, const Value* operand) {
  const std::vector<const Node*> views = views_behind(operand);
  const Node* node = (views.empty() ? operand : views.back()->inputs[0])->producer;
  if (function_of(node) != Function::cast || node->inputs[0]->facts.dtype != DataType::float16) {
    return nullptr;
  }

  Value* halves = node->inputs[0];
  for (const Node* view : std::views::reverse(views)) {
    std::vector<Value*> inputs = view->inputs;
    inputs[0] = halves;
    halves = graph.insert(&next, view->op, std::move(inputs), view->origins).output();
  }
  return halves;
}

/// If the key and the value both have repeated heads, adds their sources to the inputs.
std::optional<FusedAttention::Groups> add_group_sources(std::vector<Value*>& inputs) {
  const std::optional<RepeatedHeads> key = find_repeated_heads(inputs[1]);
  const std::optional<RepeatedHeads> value = find_repeated_heads(inputs[2]);
  if (!key || !value) {
    return std::nullopt;
  }

  inputs.insert(inputs.end(), {key->expanded, value->expanded});
  return FusedAttention::Groups{key->is_transposed, value->is_transposed};
}

}  // namespace

void fuse_attention(Graph& graph, Node& node, const Target& target) {
  if (!MatMul::is_plain_product(node) || !has_one_reader(node.inputs[0])) {
    return;
  }

  const bool is_host = target.device.is_host();
  const Value* guarded = find_guarded_weights(node.inputs[0]);
  const std::optional<Softmax> softmax =
      find_softmax(guarded == nullptr ? node.inputs[0] : guarded, /*takes_sinks=*/is_host);
  Value* product = softmax ? find_product(softmax->scores, *softmax->reader) : nullptr;
  if (product == nullptr) {
    return;
  }

  Value* scores = softmax->scores;
  Formula formula = product == scores ? Formula(product) : Formula(*scores->producer);
  double scale = formula.extract_factor(product);
  Formula::Compiled program = compile_with_masks(formula, product);

  if (softmax->sinks != nullptr) {
    // A program's result is its last register, so one without instructions can have no other input.
    if (program.inputs.size() == PointwiseProgram::max_inputs ||
        program.program.instruction_count == 0) {
      return;
    }
    program.program = with_sinks(program.program);
    program.inputs.push_back(softmax->sinks);
  }

  std::vector<Value*> inputs = {without_factor(product->producer->inputs[0], scale),
                                without_factor(product->producer->inputs[1], scale),
                                node.inputs[1]};

  // So a cache of 16 bits is read where it lies.
  for (Value*& operand : std::span(inputs).subspan(1, is_host ? 2 : 0)) {
    Value* halves = view_of_halves(graph, node, operand);
    operand = halves == nullptr ? operand : halves;
  }
  inputs.append_range(program.inputs | std::views::drop(1));

  const std::optional<FusedAttention::Groups> groups = add_group_sources(inputs);
  const FusedAttention attention({.scale = static_cast<float>(scale),
                                  .scores = program.program,
                                  .zeroes_nan_weights = guarded != nullptr,
                                  .has_sinks = softmax->sinks != nullptr,
                                  .may_ignore_hidden_values = std::ranges::any_of(
                                      views_behind(node.inputs[1]), &Node::as<ReadOnlyIfVisible>)},
                                 groups);
  graph.redefine(node, graph.intern(attention), std::move(inputs));
}

}  // namespace headrace
