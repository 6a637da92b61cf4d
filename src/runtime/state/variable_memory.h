#pragma once

#include <optional>
#include <vector>

#include "base/layout.h"
#include "base/range.h"
#include "headrace/tensor.h"

namespace headrace {

/// Where a variable's value lies. Copies of a session share it until one of them writes.
///
/// One that grows goes on sharing its old positions: they stay in *blocks*, which are the memory
/// that it had before, and which nobody writes again. Its own memory keeps a place for them, which
/// is never touched and so takes no pages. So layouts and plans know nothing of blocks. A kernel
/// that does know finds them with `for_each_part`, and before any other runs, `unshare` fills
/// their place.
class VariableMemory {
 public:
  /// Blocks end at multiples of this many positions. So each copy holds up to this many again, and
  /// attention, which sums in passes of this length, gets the same bits with blocks as without.
  static constexpr std::int64_t block_multiple = 128;

  VariableMemory() = default;

  /// The tensor is contiguous, owns its memory, and is never written again by anyone.
  explicit VariableMemory(Tensor value) : value_(std::move(value)) {}

  /// Any strides, on any device. It lacks the elements that are in blocks.
  const Tensor& value() const { return value_; }

  /// A contiguous copy of all its elements, on the host.
  Tensor gather() const;

  /// Gives up the right to write it, so that a copy of this can go to another variable.
  void share() noexcept { capacity_.reset(); }

  /// Makes room for the value to grow along that axis to `shape` where it lies. Returns whether
  /// that took moving it, which changes its address and strides but not its elements.
  bool reserve(const Shape& shape, std::size_t axis);

  /// Takes in the elements that were written into that room.
  void extend(const Shape& shape) noexcept;

  /// Keeps so many positions along that axis, and copies nothing.
  void truncate(std::size_t axis, std::int64_t length) noexcept;

  /// `value` is contiguous, and nothing else refers to its memory. Returns the old value if the
  /// same holds of that and it has the same type and shape, so that it can take the next one.
  Tensor replace(Tensor value) noexcept;

  /// The positions that are in blocks.
  std::int64_t shared_length() const { return blocks_.empty() ? 0 : end_of(blocks_.back()); }

  /// Copies the blocks into its own memory. That moves it unless `reserve` has made room.
  void unshare();

  // The rest is for kernels, once `reserve` has made room.

  /// Whether `axis` of a view of it runs over its positions from the first on, and no other axis
  /// leaves a position. The view's last axis must also stay within one piece of memory.
  bool has_positions_along(const Layout& view, std::size_t axis) const;

  /// Whether the address is that of an element at its first position.
  bool begins_at(const std::byte* address) const;

  /// Cuts a range of positions where the blocks end. Calls `visit(part, start)` for each, where
  /// `start` stands for `address` in the memory that holds that part.
  template <class Visitor>
  void for_each_part(const std::byte* address, Range positions, const Visitor& visit) const {
    for (const Tensor& block : blocks_) {
      if (const std::int64_t end = std::min(end_of(block), positions.end());
          end > positions.first) {
        visit(Range::between(positions.first, end), counterpart_of(address, block));
        positions = Range::between(end, positions.end());
      }
    }
    if (positions.count > 0) {
      visit(positions, address);
    }
  }

 private:
  std::int64_t end_of(const Tensor& block) const { return block.shape()[axis_]; }

  /// The bytes from the first position to the next time that it comes, as in the next head.
  std::int64_t period_of(const Tensor& memory) const;

  const std::byte* counterpart_of(const std::byte* address, const Tensor& block) const;

  /// Copies a range of positions to the same ones of `target`, from wherever they are.
  void copy_positions(Range positions, const Tensor& target) const;

  Tensor value_;

  /// The shape of the value's memory, if that is this variable's alone to write to.
  std::optional<Shape> capacity_;

  /// Each has the shape of the value up to its end, and holds what follows the one before.
  std::vector<Tensor> blocks_;
  std::size_t axis_ = 0;
};

}  // namespace headrace
