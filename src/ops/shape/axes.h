#pragma once

#include <variant>

#include "ops/pointwise/term.h"

// What expansions do with the axes of a term. All of it is views and shape arithmetic, holds for
// sizes of zero, and needs no rank at load. An axis counts from the end when negative.

namespace headrace {

/// A number, or an int64 vector of one element.
using AxisSize = std::variant<std::int64_t, Value*>;

/// For `expect_shape`.
inline constexpr std::int64_t any_size = -1;

/// The sizes as one int64 vector. A vector among them may have any length here.
Term size_list(Expansion& node, const std::vector<AxisSize>& sizes);

/// An int64 vector of one element.
Term size_along(const Term& term, std::int64_t axis);

/// The int64 vector 0, 1, ... of that length.
Term count_to(const Term& length);

/// The axes from `first` to the last, as an int64 vector.
Term axes_from(const Term& term, std::int64_t first);

/// The term, once it is checked to have this shape. `what` names it in the error.
Term expect_shape(const Term& term, std::string_view what, const std::vector<AxisSize>& sizes);

/// Whether `expect_shape` has made the node.
bool is_expect_shape(const Node& node);

/// Makes two axes of one, of which the first has the size `parts`.
Term split_axis(const Term& term, std::int64_t axis, const AxisSize& parts);

/// Makes one axis of this one and the next.
Term merge_axes(const Term& term, std::int64_t axis);

/// Takes the sizes at their word, as Reshape does not a 0 or a -1.
Term with_shape(const Term& term, Value* sizes);
const Operator* with_shape_operator(Graph& graph);

/// The term, once it is checked that the two numbers in `sizes` are equal. A rewrite has relied on
/// that.
Term expect_equal_sizes(const Term& term, Value* sizes);

Term reshaped(const Term& term, const std::vector<std::int64_t>& shape);
Term slice_axis(const Term& term, std::int64_t axis, const AxisSize& first, const AxisSize& end);
Term insert_axes(const Term& term, const std::vector<std::int64_t>& axes);
Term permute_axes(const Term& term, const std::vector<std::int64_t>& order);
Term reverse_axis(const Term& term, std::int64_t axis);

/// Broadcasts the term with a shape.
Term repeat_to(const Term& term, const std::vector<AxisSize>& sizes);

/// The matrix whose element is `values[rows + column - row]`, and so constant along its diagonals.
Term toeplitz(const Term& values, const AxisSize& rows, const AxisSize& columns);

// These two copy.

Term join_along(std::int64_t axis, const std::vector<Term>& pieces);
Term take_along(const Term& term, std::int64_t axis, Value* indices);

}  // namespace headrace
