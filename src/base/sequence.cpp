#include "base/sequence.h"

#include <span>

#include "base/errors.h"
#include "base/memory_budget.h"

namespace headrace {

/// Of a weight-balanced tree, whose order is that of the positions.
struct Sequence::Node {
  using Item = std::shared_ptr<const Tensor>;

  Tree left;
  Item item;
  Tree right;
  std::int64_t size = 0;

  static std::int64_t size_of(const Tree& tree) { return tree == nullptr ? 0 : tree->size; }

  static Tree make(Tree left, Item item, Tree right) {
    const std::int64_t size = size_of(left) + 1 + size_of(right);
    return std::make_shared<const Node>(
        Node{std::move(left), std::move(item), std::move(right), size});
  }

  /// As `make`, for sides that one edit has put out of balance. The factors 3 and 2 are the only
  /// whole numbers for which one rotation always restores it.
  static Tree balanced(Tree left, Item item, Tree right) {
    const auto weight = [](const Tree& tree) { return size_of(tree) + 1; };

    if (weight(right) > 3 * weight(left)) {
      const Tree& inner = right->left;
      if (weight(inner) < 2 * weight(right->right)) {
        return make(make(std::move(left), std::move(item), inner), right->item, right->right);
      }
      return make(make(std::move(left), std::move(item), inner->left), inner->item,
                  make(inner->right, right->item, right->right));
    }

    if (weight(left) > 3 * weight(right)) {
      const Tree& inner = left->right;
      if (weight(inner) < 2 * weight(left->left)) {
        return make(left->left, left->item, make(inner, std::move(item), std::move(right)));
      }
      return make(make(left->left, left->item, inner->left), inner->item,
                  make(inner->right, std::move(item), std::move(right)));
    }
    return make(std::move(left), std::move(item), std::move(right));
  }

  static Tree build(std::span<const Tensor> items) {
    if (items.empty()) {
      return nullptr;
    }

    const std::size_t middle = items.size() / 2;
    return make(build(items.first(middle)), std::make_shared<const Tensor>(items[middle]),
                build(items.subspan(middle + 1)));
  }

  static const Item& find(const Tree& tree, std::int64_t position) {
    const std::int64_t own = size_of(tree->left);
    if (position == own) {
      return tree->item;
    }
    return position < own ? find(tree->left, position) : find(tree->right, position - own - 1);
  }

  static Tree insert(const Tree& tree, std::int64_t position, const Item& added) {
    if (tree == nullptr) {
      return make(nullptr, added, nullptr);
    }

    const std::int64_t own = size_of(tree->left);
    return position <= own
               ? balanced(insert(tree->left, position, added), tree->item, tree->right)
               : balanced(tree->left, tree->item, insert(tree->right, position - own - 1, added));
  }

  static Tree erase(const Tree& tree, std::int64_t position) {
    const std::int64_t own = size_of(tree->left);
    if (position < own) {
      return balanced(erase(tree->left, position), tree->item, tree->right);
    }
    if (position > own) {
      return balanced(tree->left, tree->item, erase(tree->right, position - own - 1));
    }
    return tree->right == nullptr
               ? tree->left
               : balanced(tree->left, find(tree->right, 0), erase(tree->right, 0));
  }

  static void list(const Tree& tree, std::vector<Tensor>& items) {
    if (tree != nullptr) {
      list(tree->left, items);
      items.push_back(*tree->item);
      list(tree->right, items);
    }
  }
};

const Sequence& Sequence::of(const Tensor& tensor) {
  if (!tensor.is_sequence()) {
    fail<InputError>("the value is not a sequence");
  }
  return *static_cast<const Sequence*>(tensor.owner().get());
}

Tensor Sequence::inserted(const Tensor& sequence, std::int64_t position, Tensor item) {
  if (!item.is_array()) {
    fail<InputError>("a sequence can hold only arrays");
  }

  // Items may all share one array, and then nothing else bounds their number.
  MemoryBudget::require_room(of(sequence).size(), sizeof(Node) + sizeof(Tensor));
  return holding(sequence.dtype(), Node::insert(of(sequence).tree(), position,
                                                std::make_shared<const Tensor>(std::move(item))));
}

Tensor Sequence::erased(const Tensor& sequence, std::int64_t position) {
  return holding(sequence.dtype(), Node::erase(of(sequence).tree(), position));
}

Tensor Sequence::holding(DataType dtype, Tree tree) {
  Tensor tensor = Tensor::sequence(dtype, {});
  auto& sequence = *static_cast<Sequence*>(tensor.owner().get());
  sequence.is_made_as_tree_ = true;
  sequence.tree_ = std::move(tree);
  return tensor;
}

std::int64_t Sequence::size() const {
  return is_made_as_tree_ ? Node::size_of(tree_) : std::ssize(items_);
}

const Tensor& Sequence::at(std::int64_t position) const {
  return is_made_as_tree_ ? *Node::find(tree_, position) : items_[position];
}

const std::vector<Tensor>& Sequence::items() const {
  if (is_made_as_tree_) {
    const std::scoped_lock lock(mutex_);
    if (items_.empty()) {
      items_.reserve(size());
      Node::list(tree_, items_);
    }
  }
  return items_;
}

const Sequence::Tree& Sequence::tree() const {
  if (!is_made_as_tree_) {
    const std::scoped_lock lock(mutex_);
    if (tree_ == nullptr && !items_.empty()) {
      tree_ = Node::build(items_);
    }
  }
  return tree_;
}

}  // namespace headrace
