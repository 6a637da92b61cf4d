#include <ranges>

#include "headrace/text.h"
#include "ops/neural/attention.h"
#include "rewrite/liveness/packed_region.h"
#include "rewrite/liveness/seeds.h"
#include "rewrite/matching/rewrites.h"

// Demands for tokens. A token is live if a node outside reads it, or if a live token attends to it.
// Which ones are is found for each sample in each call, so all that is decided here is that the
// nodes between treat rows apart.

namespace headrace {
namespace {

class TokenRules final : public DemandRules {
 public:
  TokenRules(const Sequences& sequences, const Maskings& maskings, bool must_skip)
      : sequences_(sequences), maskings_(maskings), must_skip_(must_skip) {}

  const std::vector<TokenReader>& readers() const { return readers_; }

  std::optional<Demand> source(const Node& node, std::size_t input) override {
    const std::optional<TokenReader> reader = find_token_reader(node, input, sequences_, maskings_);
    if (!reader) {
      return std::nullopt;
    }
    readers_.push_back(*reader);
    return reader->rows;
  }

  std::optional<Reads> pass(const Node& node, const Demand& demand) override {
    // Work on sizes and weights is done once, and would then be done in each call.
    if (!sequences_.is_data(node.output()) || !sequences_.has_early_sizes(node.output()) ||
        (is_dynamic_quantization(node) && !must_skip_)) {
      return std::nullopt;
    }

    std::optional<Reads> reads = read_by_rows(node, demand.part);
    if (!reads || !can_be_ragged(node, demand.part, *reads)) {
      return std::nullopt;
    }

    if (const auto* attention = node.as<FusedAttention>()) {
      if (sequences_.mask_of(node) == nullptr || !sequences_.attends_to_itself(node) ||
          sequences_.rows_of(node.output()) != demand) {
        return std::nullopt;
      }

      for (std::size_t input = 1; input < reads->size(); ++input) {
        if (const std::optional<std::size_t> axis = attention->key_axis(node, input)) {
          (*reads)[input] = {Read::Kind::aligned, AxisPart::whole(node.inputs[input], *axis)};
        }
      }
    }
    return reads;
  }

 private:
  const Sequences& sequences_;
  const Maskings& maskings_;
  bool must_skip_;
  std::vector<TokenReader> readers_;
};

class TokenPacker {
 public:
  TokenPacker(Graph& graph, const Target& target, const Sequences& sequences,
              const Maskings& maskings, bool must_skip)
      : graph_(graph),
        target_(target),
        sequences_(sequences),
        maskings_(maskings),
        must_skip_(must_skip),
        rules_(sequences, maskings, must_skip),
        liveness_(graph, rules_) {}

  /// What keeps the last attention that has padding, and is not narrow, from being so.
  std::optional<std::string> find_obstacle() const {
    FlatSet<const Node*> narrow;
    for (const Liveness::NarrowNode& member : liveness_.narrow_nodes()) {
      narrow.insert(member.node);
    }

    const std::vector<const Node*>& attentions = sequences_.attentions();
    const auto last = std::find_if(attentions.rbegin(), attentions.rend(), [&](const Node* node) {
      return sequences_.has_padding(*node) && sequences_.attends_to_itself(*node) &&
             !narrow.contains(node);
    });
    return last == attentions.rend() ? std::nullopt : std::optional(blame(**last));
  }

  /// Returns how many attentions it has packed.
  std::size_t pack(std::size_t sequence) {
    const std::vector<const Liveness::NarrowNode*> members = members_of(sequence);
    std::vector<Mask> masks;
    bool depends_on_data = false;

    for (const Liveness::NarrowNode* member : members) {
      if (const Mask* mask = sequences_.mask_of(*member->node)) {
        masks.push_back(*mask);
        depends_on_data = depends_on_data || sequences_.has_padding(*member->node);
      }
    }

    // Under a causal mask alone, the tokens after the last that is read are dead.
    for (const TokenReader& reader : rules_.readers()) {
      depends_on_data = depends_on_data || (reader.rows.set == sequence && is_steered(reader));
    }

    const std::size_t layers = masks.size();
    if (layers == 0 || !depends_on_data) {
      return 0;
    }

    Node& first = *members.front()->node;
    Insertion added(graph_, &first, {graph_.add_origin({"live_tokens", "LiveTokens"})}, target_);
    PackedRegion region(graph_, target_, added, find_live(added, sequence, members, masks));

    for (const Liveness::NarrowNode* member : members) {
      region.add(*member);
    }
    regions_.push_back(std::move(region));
    return layers;
  }

  void finish() {
    for (PackedRegion& region : regions_) {
      region.finish(sequences_);
    }
    if (!regions_.empty()) {
      graph_.sort();
      remove_dead_nodes(graph_);
    }
  }

 private:
  /// Views at the end are left out, since it is cheaper to unpack what they view.
  std::vector<const Liveness::NarrowNode*> members_of(std::size_t sequence) const {
    std::vector<const Liveness::NarrowNode*> members;
    FlatSet<const Value*> read_within;

    for (const Liveness::NarrowNode& narrow : std::views::reverse(liveness_.narrow_nodes())) {
      const Node& node = *narrow.node;
      const bool is_read = std::ranges::any_of(
          node.outputs, [&](const Value* output) { return read_within.contains(output); });

      if (narrow.demand.set == sequence && (is_read || !node.findings.is_view)) {
        members.push_back(&narrow);
        read_within.insert(node.inputs.begin(), node.inputs.end());
      }
    }

    std::ranges::reverse(members);
    return members;
  }

  /// Whether a call's inputs decide which tokens it reads.
  bool is_steered(const TokenReader& reader) const {
    if (reader.kind == TokenReader::Kind::attending) {
      return sequences_.has_padding(*reader.node);
    }
    return reader.kind != TokenReader::Kind::picking || sequences_.is_data(reader.node->inputs[1]);
  }

  Value* find_live(Insertion& added, std::size_t sequence,
                   const std::vector<const Liveness::NarrowNode*>& members,
                   std::vector<Mask> masks) const {
    Dims sizes = {1, 1};
    bool sees_all_rows = false;

    for (const Liveness::NarrowNode* member : members) {
      sizes = broadcast(sizes, sizes_of_rows(member->node->output(), member->demand.part));
      sees_all_rows = sees_all_rows || is_dynamic_quantization(*member->node);
    }

    Term seeds = no_tokens(added, sizes);
    for (const TokenReader& reader : rules_.readers()) {
      if (reader.rows.set != sequence) {
        continue;
      }

      if (reader.kind == TokenReader::Kind::attending) {
        masks.push_back(*sequences_.mask_of(*reader.node));
      } else {
        seeds = seeds.then(Function::logical_or, seeds_of(added, reader, maskings_));
      }
    }

    // A sample that is all padding may be NaN, and a product with its mask then is too.
    return live_tokens(added, seeds, masks, {.fills_empty_samples = !sees_all_rows});
  }

  /// Follows the readers that want all of a value, to the first that wants it for its own sake.
  std::string blame(const Node& attention) const {
    const Node* node = &attention;

    const auto treats_rows_apart = [&](const Node& reader) {
      const std::optional<Demand> rows = sequences_.rows_of(reader.output());
      return rows && read_by_rows(reader, rows->part) &&
             (must_skip_ || !is_dynamic_quantization(reader));
    };

    while (treats_rows_apart(*node)) {
      const auto whole = std::ranges::find_if(node->outputs, [&](const Value* output) {
        return sequences_.rows_of(output) && liveness_.is_whole(output);
      });
      if (whole == node->outputs.end()) {
        return fmt::format("{} cannot run on packed tokens", node->describe());
      }

      node = liveness_.whole_reader(*whole);
      if (node == nullptr) {
        const auto output = std::ranges::find(graph_.outputs(), *whole, &NamedValue::value);
        return fmt::format("the output '{}' has every token{}", output->name,
                           must_skip_ ? "" : "; skip_padding would make the padded ones zero");
      }
    }

    if (is_dynamic_quantization(*node)) {
      return fmt::format("the scale of {} follows from every token; with skip_padding it would not",
                         node->describe());
    }
    return fmt::format("{} mixes positions, and so reads the padded ones", node->describe());
  }

  Graph& graph_;
  const Target& target_;
  const Sequences& sequences_;
  const Maskings& maskings_;
  bool must_skip_;
  TokenRules rules_;
  Liveness liveness_;
  std::vector<PackedRegion> regions_;
};

}  // namespace

void pack_live_tokens(Graph& graph, const Target& target, const Maskings& maskings, bool must_skip,
                      Summary& summary) {
  const Sequences sequences(graph);
  const std::vector<const Node*>& attentions = sequences.attentions();
  if (attentions.empty()) {
    if (sequences.has_unfused_attention()) {
      mention(summary.not_skipped, "padding: " + sequences.explain_lack_of_padding());
    }
    return;
  }

  const auto has_mask = [&](const Node* node) { return sequences.mask_of(*node) != nullptr; };
  if (const auto masked = std::ranges::count_if(attentions, has_mask);
      masked > 0 && target.device.is_host()) {
    mention(summary.skipped,
            fmt::format("masked keys: whole tiles of them, in {}", count_of(masked, "attention")));
  }

  TokenPacker packer(graph, target, sequences, maskings, must_skip);
  const std::optional<std::string> obstacle = packer.find_obstacle();
  if (obstacle && must_skip) {
    fail<UnsupportedError>("padding cannot be skipped: {}", *obstacle);
  }

  if (!target.device.is_host()) {
    mention(summary.not_skipped, "padding: only the CPU packs tokens");
    return;
  }

  std::size_t layers = 0;
  for (std::size_t sequence = 0; sequence < sequences.count(); ++sequence) {
    layers += packer.pack(sequence);
  }

  if (layers > 0) {
    mention(summary.skipped, fmt::format("padding: {} and the nodes around run on live tokens only",
                                         count_of(layers, "attention")));
  }
  if (obstacle || layers == 0) {
    mention(summary.not_skipped,
            "padding: " + (obstacle ? *obstacle : sequences.explain_lack_of_padding()));
  }
  packer.finish();
}

}  // namespace headrace
