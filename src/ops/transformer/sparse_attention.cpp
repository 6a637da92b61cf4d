#include <limits>

#include "ops/microsoft.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

// ONNX Runtime's SparseAttention is its GroupQueryAttention with a mask of square blocks. The heads
// take turns at a few layouts of that mask.

namespace headrace {
namespace {

/// From compressed rows to flags [layouts, blocks * blocks], and a spare one that the padding sets.
Term dense_layouts(const Term& row_starts, const Term& columns, const Term& blocks) {
  const Term layouts = size_along(columns, 0);
  const Term entries = size_along(columns, 1);
  const Attributes by_row = {{"axis", std::int64_t{1}}};
  const Attributes adding = {{"axis", std::int64_t{1}}, {"reduction", std::string("add")}};

  // An entry's row is the number of rows that end before it.
  const Term ends = slice_axis(row_starts, 1, 1, INT64_MAX);
  const Term marks =
      repeat_to(ends.like(0), {layouts, entries + 1})
          .apply("ScatterElements", {ends, repeat_to(ends.like(1), {layouts, blocks})}, adding);
  const Term rows = slice_axis(marks.apply("CumSum", {marks.like(1)}), 1, 0, entries);

  // A column that does not exist becomes a place that does not, which the scatter refuses.
  const Term spare = blocks * blocks;
  const Term exists = (columns.like(0) <= columns).then(Function::logical_and, columns < blocks);
  const Term places =
      select(rows < blocks, select(exists, rows * blocks + columns, spare + 1), spare);

  const auto flags = [&](double flag, const Term& count) {
    return repeat_to(columns.like(flag).to(DataType::boolean), {layouts, count});
  };
  return flags(0, spare + 1).apply("ScatterElements", {places, flags(1, entries)}, by_row);
}

/// [batch, heads, queries, keys], with negative infinity outside the blocks.
Term block_bias(const Term& query, const Term& lengths) {
  Expansion& node = query.node();
  const auto integers = [&](std::size_t input, std::string_view name,
                            const std::vector<AxisSize>& sizes) {
    return expect_shape({node, node.input(input)}, name, sizes).to(DataType::int64);
  };
  const Term row_starts = integers(5, "block_row_indices", {any_size, any_size});
  const Term layouts = size_along(row_starts, 0);
  const Term blocks = size_along(row_starts, 1) - 1;
  const Term dense =
      dense_layouts(row_starts, integers(6, "block_col_indices", {layouts, any_size}), blocks);

  const Definition& definition = node.definition();
  const Term size = size_list(node, {definition.required<std::int64_t>("sparse_block_size")});
  const Term heads = size_list(node, {definition.required<std::int64_t>("num_heads")});
  const Term count = size_along(query, 1);
  const Term total = reshaped({node, node.input(7)}, {1}).to(DataType::int64);

  const Term squares = split_axis(slice_axis(dense, 1, 0, -1), 1, blocks);
  const Term places = insert_axes((lengths - count).at_least(0), {1}) + count_to(count);
  const Term rows = take_along(take_along(squares, 1, places / size), 0,
                               count_to(heads).then(Function::modulo, layouts));
  const Term is_visible = permute_axes(take_along(rows, 3, count_to(total) / size), {1, 0, 2, 3});
  return select(is_visible, query.like(0), query.like(-std::numeric_limits<double>::infinity()));
}

void expand_sparse_attention(Expansion& node) {
  const Term query(node, node.input(0));
  const Term lengths = Term(node, node.input(8)).to(DataType::int64);
  Value* bias = block_bias(query, lengths);

  Definition grouped = node.definition();
  grouped.type = "GroupQueryAttention";
  node.set_outputs(
      node.apply(grouped, {query, node.optional_input(1), node.optional_input(2),
                           node.exact_input(3), node.exact_input(4), lengths - 1, node.input(7),
                           node.optional_input(9), node.optional_input(10), nullptr, bias}));
  node.definition().read_names = grouped.read_names;
}

}  // namespace

void register_sparse_attention(Registrar& registrar) {
  registrar.in_domain(microsoft_domain)
      .add_expansion("SparseAttention", 1, &expand_sparse_attention);
}

}  // namespace headrace
