#pragma once

#include <vector>

#include "cuda/threads/team.h"
#include "headrace/shape.h"

namespace headrace::cuda {

/// Of numbers that are not negative. A GPU takes several times as long to divide 64 bits.
HOST_DEVICE inline std::int64_t quotient(std::int64_t dividend, std::int64_t divisor) {
  if ((dividend | divisor) >> 32 == 0) {
    return static_cast<std::uint32_t>(dividend) / static_cast<std::uint32_t>(divisor);
  }
  return dividend / divisor;
}

/// Takes the position along the innermost axis off a row-major index, and returns it.
HOST_DEVICE inline std::int64_t take_position(std::int64_t& index, std::int64_t size) {
  const std::int64_t rest = quotient(index, size);
  const std::int64_t position = index - rest * size;
  index = rest;
  return position;
}

/// From a row-major index into a shape, to the element's offset in each of some tensors.
template <std::size_t count>
class Walk {
 public:
  using Offsets = std::array<std::int64_t, count>;

  Walk() = default;

  /// Axes that follow each other in all the tensors become one, which saves a division.
  Walk(const Shape& shape, const std::vector<Strides>& tensors) {
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      Offsets strides{};
      std::ranges::transform(tensors, strides.begin(),
                             [&](const Strides& tensor) { return tensor[axis]; });
      add_outer_axis(shape[axis], strides);
    }
  }

  HOST_DEVICE Offsets offsets(std::int64_t index) const {
    Offsets result{};

    for (int axis = 0; axis < rank_; ++axis) {
      const std::int64_t position = axis + 1 == rank_ ? index : take_position(index, sizes_[axis]);
      UNROLLED
      for (std::size_t tensor = 0; tensor < count; ++tensor) {
        result[tensor] += position * strides_[axis][tensor];
      }
    }
    return result;
  }

 private:
  void add_outer_axis(std::int64_t size, const Offsets& strides) {
    if (size == 1) {
      return;
    }

    const auto follows = [&](std::int64_t inner, std::int64_t outer) {
      return inner * sizes_[rank_ - 1] == outer;
    };
    if (rank_ > 0 && std::ranges::equal(strides_[rank_ - 1], strides, follows)) {
      sizes_[rank_ - 1] *= size;
    } else {
      sizes_[rank_] = size;
      strides_[rank_++] = strides;
    }
  }

  // Innermost first.
  int rank_ = 0;
  std::array<std::int64_t, max_rank> sizes_{};
  std::array<Offsets, max_rank> strides_{};
};

}  // namespace headrace::cuda
