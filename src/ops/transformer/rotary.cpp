#include "ops/transformer/rotary.h"

#include "ops/microsoft.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"
#include "ops/transformer/heads.h"

namespace headrace {
namespace {

/// What the operators have in common. `look_up` turns a table into angles.
template <class LookUp>
void expand_rotation(Expansion& node, const Term& cosines, const Term& sines,
                     const LookUp& look_up) {
  const Definition& definition = node.definition();
  const Term input(node, node.input(0));
  const std::int64_t heads = definition.integer("num_heads", 0);
  const std::int64_t rotated = definition.integer("rotary_embedding_dim", 0);

  const std::optional<Dims>& shape = input.facts().shape;
  const bool is_merged = shape ? shape->size() == 3 : heads > 0;
  if (is_merged && heads <= 0 && rotated > 0) {
    fail<ModelError>("a hidden state needs num_heads");
  }

  Term split = input;
  if (is_merged) {
    const Term implied = size_along(input, 2) / (size_along(cosines, -1) * 2);
    split = split_heads(input, heads > 0 ? AxisSize(heads) : AxisSize(implied));
  }

  const Term pairs = (rotated > 0 ? size_list(node, {rotated}) : size_along(split, 3)) / 2;
  const auto angles = [&](const Term& table) {
    const Term chosen = slice_axis(look_up(table, size_along(split, 2)), -1, 0, pairs);
    return expect_shape(chosen, "the cosines and sines", {any_size, any_size, pairs});
  };

  const Term result = rotate(split, angles(cosines), angles(sines), definition.flag("interleaved"));
  node.set_output(is_merged ? merge_heads(result) : result);
}

void expand_standard_rotation(Expansion& node) {
  Value* positions = node.optional_input(3);
  expand_rotation(node, {node, node.input(1)}, {node, node.input(2)},
                  [&](const Term& table, const Term& /*length*/) {
                    return positions == nullptr ? table : take_along(table, 0, positions);
                  });
}

void refuse_microsoft_options(Expansion& node) {
  refuse_flags(node, {"is_packed_batching"});
  if (node.definition().number("scale", 1) != 1) {
    fail<UnsupportedError>("the attribute scale is not supported");
  }
}

void expand_microsoft_rotation(Expansion& node) {
  refuse_microsoft_options(node);

  // Without two axes, it is only the first position.
  const Term given(node, node.input(1));
  const bool is_start = given.facts().shape && given.facts().shape->size() < 2;

  expand_rotation(node, {node, node.input(2)}, {node, node.input(3)},
                  [&](const Term& table, const Term& length) {
                    if (!is_start) {
                      return take_along(table, 0, given);
                    }
                    return take_along(table, 0, reshaped(given, {1, 1}) + count_to(length));
                  });
}

/// For each pair, which of a token's three positions turns it: that in time, height or width.
Integers positions_of_pairs(const Definition& definition) {
  constexpr std::int64_t most_pairs = 1 << 16;
  const auto sections = definition.required<Integers>("mrope_section");
  if (sections.size() != 3 || std::ranges::min(sections) < 0 ||
      std::ranges::max(sections) > most_pairs) {
    fail<ModelError>("mrope_section must be three counts of pairs");
  }

  const bool takes_turns = definition.flag("mrope_layout");
  Integers positions;
  for (std::int64_t pair = 0; pair < sections[0] + sections[1] + sections[2]; ++pair) {
    if (takes_turns) {
      positions.push_back(pair / 3 < sections[pair % 3] ? pair % 3 : 0);
    } else {
      positions.push_back(pair < sections[0] ? 0 : pair < sections[0] + sections[1] ? 1 : 2);
    }
  }
  return positions;
}

void expand_multimodal_rotation(Expansion& node) {
  refuse_microsoft_options(node);

  const Term given = expect_shape({node, node.input(1)}, "position_ids", {3, any_size, any_size});
  const Term positions = take_along(permute_axes(given, {1, 2, 0}), 2,
                                    node.integers(positions_of_pairs(node.definition())));

  expand_rotation(node, {node, node.input(2)}, {node, node.input(3)},
                  [&](const Term& table, const Term& /*length*/) {
                    const Term rows = table.apply("GatherElements", {merge_axes(positions, 0)});
                    return reshaped(node, rows, {sizes_of(node, positions)});
                  });
}

// An axis of size 2 tells the members of a pair apart. With the members swapped along it, both have
// one formula, and the result needs no joining.

Term member_signs(const Term& heads) {
  return Term(heads.node(), heads.node().integers({-1, 1})).to(heads.dtype());
}

Term rotate_halves(const Term& heads, const Term& cosines, const Term& sines) {
  const Term paired = split_axis(heads, 3, 2);
  const Term signed_sines = insert_axes(sines, {1, 3}) * insert_axes(member_signs(heads), {1});
  return merge_axes(paired * insert_axes(cosines, {1, 3}) + reverse_axis(paired, 3) * signed_sines,
                    3);
}

/// Rows of two would leave vectors empty, so the operands are first copied to whole rows.
Term rotate_neighbours(const Term& heads, const Term& cosines, const Term& sines) {
  const Term pairs = size_along(cosines, -1);
  const auto for_both = [](const Term& table) {
    return merge_axes(repeat_to(insert_axes(table, {1, 4}), {2}), 3);
  };
  const Term signs = merge_axes(repeat_to(member_signs(heads), {pairs, 2}), 0);
  const Term swapped = merge_axes(reverse_axis(split_axis(heads, 3, pairs), 4), 3);
  return heads * for_both(cosines) + swapped * (for_both(sines) * signs);
}

}  // namespace

Term rotate(const Term& heads, const Term& cosines, const Term& sines, bool is_interleaved) {
  const Term pairs = size_along(cosines, -1);
  const Term size = size_along(heads, 3);
  const Term turned = expect_shape(slice_axis(heads, 3, 0, pairs * 2), "the part to rotate",
                                   {any_size, any_size, any_size, pairs * 2});

  const Term rotated = expect_shape(
      is_interleaved ? rotate_neighbours(turned, cosines, sines)
                     : rotate_halves(turned, cosines, sines),
      "the rotated heads", {size_along(heads, 0), any_size, size_along(heads, 2), any_size});

  const Term rest = slice_axis(heads, 3, pairs * 2, size);
  const bool is_whole = rest.facts().shape && rest.facts().shape->back() == 0;
  return is_whole ? rotated : join_along(3, {rotated, rest});
}

void register_rotary(Registrar& registrar) {
  registrar.add_expansion("RotaryEmbedding", 23, &expand_standard_rotation);

  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.add_expansion("MRotaryEmbedding", 1, &expand_multimodal_rotation);
  microsoft.add_expansion("RotaryEmbedding", 1, &expand_microsoft_rotation);
}

}  // namespace headrace
