#pragma once

#include <span>
#include <string>
#include <string_view>

#include "graph/dim.h"

// What shape rules have in common. A check that fails throws `InputError`; one that cannot be
// decided at load passes, and is made again on real sizes in the shape stage.

namespace headrace {

/// An axis in [0, rank), from one that may count from the end.
std::size_t resolve_axis(std::int64_t axis, std::size_t rank);

/// For each of `rank` axes, whether `axes` names it. The axes are numbers, and none may repeat.
PerAxis<bool> mark_axes(std::span<const Dim> axes, std::size_t rank);

/// The size that both must have. `what` names them in the error, as in "the inner sizes".
Dim require_equal(const Dim& left, const Dim& right, std::string_view what);

void require_rank(const Dims& shape, std::size_t rank, std::string_view what);

Dims broadcast(const Dims& left, const Dims& right);

/// Requires that `operand` broadcasts to `shape` without making it larger.
void require_broadcast_to(const Dims& operand, const Dims& shape);

/// The axes from `first` up to `last`.
Dims axes_of(const Dims& shape, std::size_t first, std::size_t last);

/// Two sizes: the product of those before `axis`, and of the rest.
Dims flattened(const Dims& shape, std::size_t axis);

Dim product(std::span<const Dim> dims);

bool are_numbers(std::span<const Dim> dims);

/// These two are only for numbers.
Shape to_shape(const Dims& dims);
std::vector<std::int64_t> to_integers(std::span<const Dim> dims);

Dims to_dims(const Shape& shape);

std::string to_string(const Dims& dims);

}  // namespace headrace
