#pragma once

#include "cpu/threads/thread_pool.h"
#include "primitives/forest.h"

namespace headrace::cpu {

/// A step down a tree is three dependent loads, and a branch on it could not be predicted. So eight
/// walks go on side by side, without branches: eight rows through one tree, or where there are
/// fewer rows, one row through eight trees. Either way a row's votes are joined in the order of the
/// trees.
template <class Number>
class ForestKernel {
 public:
  ForestKernel(SharedForest<Number> forest, const Operands& operands);

  std::size_t workspace_bytes() const { return work_.threads() * keys_per_thread_ * sizeof(Key); }

  void launch(const Launch& launch) const;

 private:
  using Key = typename Forest<Number>::Key;

  void write_keys(const Number* rows, std::int64_t count, Key* keys) const;

  template <class Votes>
  void predict(Range rows, const Launch& launch, Key* keys, const Votes& votes) const;

  SharedForest<Number> forest_;
  std::int64_t features_;
  std::int64_t targets_;

  /// For the rows of one set of lanes.
  std::int64_t keys_per_group_;

  /// All of these rows pass through a tree before the next one is read.
  std::int64_t block_rows_;
  std::int64_t keys_per_thread_;
  SharedWork work_;
};

extern template class ForestKernel<float>;
extern template class ForestKernel<double>;

}  // namespace headrace::cpu
