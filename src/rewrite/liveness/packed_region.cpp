#include "rewrite/liveness/packed_region.h"

#include <numeric>

#include "base/data_types.h"
#include "base/splice.h"
#include "ops/neural/attention.h"
#include "ops/shape/axes.h"
#include "ops/shape/reshaping.h"
#include "ops/tensor/ragged.h"
#include "rewrite/liveness/narrowing.h"
#include "rewrite/matching/match.h"

namespace headrace {
namespace {

bool rows_lead(const Node& node, const AxisPart& tokens, const Reads& reads) {
  return node.as<FusedAttention>() == nullptr && tokens.axis <= 1 &&
         std::ranges::all_of(reads, [](const Read& read) { return read.part.axis <= 1; });
}

bool divides_integers(const PointwiseProgram& program) {
  return std::ranges::any_of(program.instructions(), [](const Instruction& step) {
    return is_integer(step.dtype) &&
           (step.function == Function::divide || step.function == Function::remainder ||
            step.function == Function::modulo);
  });
}

/// Most views launch nothing, but a Reshape may copy.
bool launches(const Node& node) {
  return !node.findings.is_view || node.as<Reshaping>() != nullptr;
}

}  // namespace

bool can_be_ragged(const Node& node, const AxisPart& tokens, const Reads& reads) {
  // Merged samples and tokens are split again for packing.
  for (std::size_t input = 0; input < reads.size(); ++input) {
    if (reads[input].kind == Read::Kind::aligned && reads[input].part.axis == 0 &&
        !can_be_computed(*node.inputs[input]->facts.shape)) {
      return false;
    }
  }

  const bool keeps_to_live_rows = rows_lead(node, tokens, reads);
  if (const auto* pointwise = node.as<Pointwise>()) {
    return keeps_to_live_rows || !divides_integers(pointwise->program());
  }
  if (is_dynamic_quantization(node)) {
    return keeps_to_live_rows;
  }

  // Wide integers may be indices or lengths, and those of a dead row out of range. Its strings
  // would point anywhere.
  for (std::size_t input = 0; input < reads.size(); ++input) {
    const bool is_packed = reads[input].kind != Read::Kind::shared;
    if (!is_packed || node.findings.is_view) {
      continue;
    }

    const DataType dtype = node.inputs[input]->facts.dtype;
    const bool is_look_up =
        is_standard(node, "Gather") && keeps_to_live_rows && reads[0].kind == Read::Kind::shared;
    if (dtype == DataType::string || (is_integer(dtype) && size_of(dtype) > 1 && !is_look_up)) {
      return false;
    }
  }
  return true;
}

PackedRegion::PackedRegion(Graph& graph, const Target& target, Insertion& added, Value* live)
    : graph_(graph),
      target_(target),
      sizes_(*live->facts.shape),
      table_(added.apply(FindRows(), {live})) {}

void PackedRegion::add(const Liveness::NarrowNode& narrow) {
  const Node& node = *narrow.node;
  const AxisPart& tokens = narrow.demand.part;
  Insertion added(graph_, *narrow.node, target_);

  std::vector<Value*> inputs = node.inputs;
  std::vector<bool> is_packed;

  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Read& read = narrow.reads[index];
    is_packed.push_back(read.kind != Read::Kind::shared);

    if (const auto result = results_.find(inputs[index]); result != results_.end()) {
      inputs[index] = result->second.packed;
    } else if (is_packed.back()) {
      const Value* like = read.kind == Read::Kind::aligned ? inputs[index] : node.output();
      inputs[index] = pack(added, inputs[index], like->facts.shape->size(), read.part);
    }
  }

  const std::vector<Value*> outputs = narrowed(
      added, node, std::move(inputs), packed_shape(*node.output()->facts.shape, tokens.axis));

  if (Node& copy = *outputs.front()->producer; launches(copy)) {
    is_packed.resize(copy.inputs.size(), false);
    const Ragged ragged(*copy.op, std::move(is_packed), rows_lead(node, tokens, narrow.reads));

    std::vector<Value*> operands = copy.inputs;
    operands.push_back(table_);
    graph_.set_operator(copy, graph_.intern(ragged), std::move(operands));
  }

  members_.push_back(narrow.node);
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    results_.try_emplace(node.outputs[index], Rows{outputs[index], tokens});
  }
}

void PackedRegion::finish(const Sequences& sequences) {
  const FlatSet<const Node*> members(members_.begin(), members_.end());

  for (Node* member : members_) {
    for (Value* value : member->outputs) {
      std::vector<Node*> readers;
      std::ranges::copy_if(value->users, std::back_inserter(readers), [&](const Node* user) {
        return !members.contains(user) && !user->op->operation->reads_only_shapes();
      });

      // Who reads early rows from outside is there only for a size, which `live` may need.
      const bool has_rows = !value->facts.shape->empty();
      if ((readers.empty() && !value->is_output) || (has_rows && sequences.is_early(value))) {
        continue;
      }

      Insertion added(graph_, *member, target_);
      const Rows& rows = results_.at(value);
      Value* plain = has_rows ? unpack(added, value, rows) : rows.packed;

      for (Node* reader : readers) {
        std::vector<Value*> inputs = reader->inputs;
        std::ranges::replace(inputs, value, plain);
        graph_.set_operator(*reader, reader->op, std::move(inputs));
      }
      for (std::size_t index = 0; value->is_output && index < graph_.outputs().size(); ++index) {
        if (graph_.outputs()[index].value == value) {
          graph_.set_output(index, plain);
        }
      }
    }
  }
}

Dims PackedRegion::packed_shape(Dims shape, std::size_t token_axis) const {
  shape[token_axis] = 1;
  shape[0] = sizes_[0];
  shape[token_axis] = shape[token_axis] * sizes_[1];
  return shape;
}

/// Packing and unpacking want samples and tokens as the first two axes.
template <InternalOperation Move>
Term PackedRegion::move_rows(Insertion& added, const Term& term, std::size_t token_axis) const {
  const Dims& shape = *term.facts().shape;
  if (token_axis == 0) {
    const Term split = with_shape(term, added.sizes(spliced(shape, 0, 1, sizes_)));
    return merge_axes(added.apply(Move(), {split, table_}), 0);
  }
  if (token_axis == 1) {
    return added.apply(Move(), {term, table_});
  }

  Integers there(shape.size());
  std::ranges::iota(there, 0);
  Integers back = there;

  const auto end = static_cast<std::int64_t>(token_axis) + 1;
  std::rotate(there.begin() + 1, there.begin() + end - 1, there.begin() + end);
  std::rotate(back.begin() + 1, back.begin() + 2, back.begin() + end);
  return permute_axes(added.apply(Move(), {permute_axes(term, there), table_}), back);
}

Value* PackedRegion::pack(Insertion& added, Value* value, std::size_t rank,
                          const AxisPart& tokens) {
  Value*& packed = operands_[{value, rank, tokens.axis}];
  if (packed != nullptr) {
    return packed;
  }

  Dims ones;
  ones.resize(rank, 1);
  const Dims rows = packed_shape(ones, tokens.axis);
  const Term repeated = added.term(value).apply("Expand", {added.sizes(rows)});

  // The rule cannot tell that the sizes of `live` already take in the value's.
  Dims expected = rows;
  for (std::size_t axis = 1; axis < rank; ++axis) {
    expected[axis] = axis == tokens.axis ? rows[axis] : any_size;
  }
  const Term exact = expect_shape(repeated, "an operand of the tokens", {added.sizes(expected)});
  return packed = move_rows<PackRows>(added, exact, tokens.axis);
}

/// The result has the old value's sizes, which the facts of its readers are in terms of.
Value* PackedRegion::unpack(Insertion& added, const Value* value, const Rows& rows) const {
  const Term plain = move_rows<UnpackRows>(added, added.term(rows.packed), rows.tokens.axis);
  return expect_shape(plain, "the tokens' states", {added.sizes(*value->facts.shape)});
}

}  // namespace headrace
