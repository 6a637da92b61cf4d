#include "primitives/attention.h"

namespace headrace {

Layout with_heads_inside(const Layout& dense) {
  const auto rank = static_cast<std::int64_t>(dense.rank());
  if (rank < 4) {
    return dense;
  }

  PerAxis<std::int64_t> queries_first = {0, rank - 2};
  PerAxis<std::int64_t> heads_first = {0};
  for (std::int64_t axis = 1; axis < rank - 2; ++axis) {
    queries_first.push_back(axis);
    heads_first.push_back(axis + 1);
  }
  queries_first.push_back(rank - 1);
  heads_first.push_back(1);
  heads_first.push_back(rank - 1);

  return permuted(Layout::dense(dense.dtype, permuted(dense, queries_first).shape), heads_first);
}

}  // namespace headrace
