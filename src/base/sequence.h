#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "headrace/tensor.h"

namespace headrace {

/// What a `Tensor` that is a sequence points to. It never changes, so any thread may read it.
///
/// An edited sequence is a balanced tree that shares all but one path with the original. So an edit
/// at any position takes logarithmic time, and the original stays valid for its other readers.
class Sequence {
 public:
  struct Node;

  explicit Sequence(std::vector<Tensor> items) : items_(std::move(items)) {}

  /// Throws `InputError` if the tensor is no sequence.
  static const Sequence& of(const Tensor& tensor);

  /// A copy with one more item, which must own its memory and have the sequence's type.
  static Tensor inserted(const Tensor& sequence, std::int64_t position, Tensor item);

  static Tensor erased(const Tensor& sequence, std::int64_t position);

  std::int64_t size() const;

  const Tensor& at(std::int64_t position) const;

  const std::vector<Tensor>& items() const;

 private:
  using Tree = std::shared_ptr<const Node>;

  static Tensor holding(DataType dtype, Tree tree);

  const Tree& tree() const;

  /// It is made in one of two forms, and gets the other when that is first needed.
  bool is_made_as_tree_ = false;
  mutable std::mutex mutex_;
  mutable std::vector<Tensor> items_;
  mutable Tree tree_;
};

}  // namespace headrace
