#include "cpu/tiles/loop_nest.h"

#include <numeric>
#include <tuple>

#include <cstdlib>
#include <utility>

namespace headrace::cpu {

Shape axes_between(const Shape& shape, std::size_t first, std::size_t end) {
  return {shape.begin() + first, shape.begin() + end};
}

Strides byte_strides(const Layout& layout, std::size_t rank, std::size_t dropped) {
  const auto element_bytes = static_cast<std::int64_t>(size_of(layout.dtype));
  const std::size_t kept = layout.rank() - dropped;

  Strides strides;
  strides.resize(rank - kept, 0);
  for (std::size_t axis = 0; axis < kept; ++axis) {
    strides.push_back(layout.shape[axis] == 1 ? 0 : layout.strides[axis] * element_bytes);
  }
  return strides;
}

PerAxis<std::int64_t> memory_order(const Layout& layout) {
  PerAxis<std::int64_t> order;
  order.resize(layout.rank());
  std::ranges::iota(order, 0);

  std::ranges::stable_sort(order, {}, [&](std::int64_t axis) {
    return std::pair(layout.shape[axis] != 1, -layout.strides[axis]);
  });
  return order;
}

LoopNest::LoopNest(const Shape& shape, std::span<const Strides> operands) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) {
      continue;
    }

    Axis next{.size = shape[axis]};
    bool merges = true;
    for (std::size_t operand = 0; operand < operands.size(); ++operand) {
      next.strides[operand] = operands[operand][axis];
      merges = merges && innermost_.strides[operand] == next.strides[operand] * next.size;
    }

    if (merges || innermost_.size == 1) {
      next.size *= innermost_.size;
    } else {
      outer_.push_back(innermost_);
    }
    innermost_ = next;
  }
}

std::int64_t LoopNest::count() const {
  std::int64_t count = innermost_.size;
  for (const Axis& axis : outer_) {
    count *= axis.size;
  }
  return count;
}

LoopNest::Axis LoopNest::take_innermost() {
  const Axis taken = std::exchange(innermost_, {});
  if (!outer_.empty()) {
    innermost_ = outer_.back();
    outer_.pop_back();
  }
  return taken;
}

LoopNest::Axis LoopNest::take_densest(std::size_t operand) {
  const auto step = [&](const Axis& axis) { return std::abs(axis.strides[operand]); };
  const auto densest = std::ranges::min_element(outer_, {}, step);
  if (densest == outer_.end() || step(innermost_) <= step(*densest)) {
    return take_innermost();
  }

  const Axis taken = *densest;
  outer_.erase(densest);
  return taken;
}

LoopNest::Offsets LoopNest::offsets_at(std::int64_t position) const {
  Offsets offsets{};
  const auto advance = [&](const Axis& axis, std::int64_t steps) {
    for (std::size_t operand = 0; operand < max_operands; ++operand) {
      offsets[operand] += steps * axis.strides[operand];
    }
  };

  // What is left for the outermost loop needs no division.
  const Axis* axis = &innermost_;
  for (std::size_t outer = outer_.size(); outer-- > 0; axis = &outer_[outer]) {
    advance(*axis, position % axis->size);
    position /= axis->size;
  }
  advance(*axis, position);
  return offsets;
}

}  // namespace headrace::cpu
