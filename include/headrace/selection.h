#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

namespace headrace {

namespace indexing {

/// Python's `start:stop:step`. By default, the whole axis.
struct Slice {
  std::optional<std::int64_t> start{};
  std::optional<std::int64_t> stop{};
  std::int64_t step = 1;
};

/// Python's `...`: as many whole axes as the other items leave.
struct Ellipsis {};

/// A number picks one index, and drops its axis.
using Item = std::variant<std::int64_t, Slice, Ellipsis>;

}  // namespace indexing

/// A part of a tensor, as NumPy's basic indexing gives it. `[:, -1:]` is `{Slice{}, Slice{-1}}`.
using Selection = std::vector<indexing::Item>;

}  // namespace headrace
