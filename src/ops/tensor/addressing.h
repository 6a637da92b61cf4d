#pragma once

#include <cstring>
#include <utility>

#include "base/elements.h"
#include "base/errors.h"
#include "base/range.h"
#include "graph/definition.h"
#include "graph/inference.h"
#include "primitives/movement.h"

// The two ways in which a tensor of indices picks blocks out of dense data. Gathering and
// scattering share them. Each has a rule for the shape of what is picked, and a walk that calls
// `visit` with each block's range of the data's elements, in order.

namespace headrace {

inline std::int64_t resolve_index(std::int64_t index, std::int64_t size) {
  if (index < -size || index >= size) {
    fail<InputError>("index {} is out of range for an axis of size {}", index, size);
  }
  return index < 0 ? index + size : index;
}

/// Most blocks are one element, for which a call of `memcpy` would cost several times the move.
inline void copy_block(const std::byte* source, std::size_t bytes, std::byte* target) {
  if (bytes == sizeof(float)) {
    std::memcpy(target, source, sizeof(float));
  } else if (bytes == sizeof(std::int64_t)) {
    std::memcpy(target, source, sizeof(std::int64_t));
  } else {
    std::copy_n(source, bytes, target);
  }
}

/// As `for_each_offset`, with a plain loop along the last axis.
template <class Visitor>
void for_each_offset_by_rows(Shape shape, const Strides& strides, const Visitor& visit) {
  const std::int64_t length = shape.empty() ? 1 : std::exchange(shape[shape.size() - 1], 1);
  const std::int64_t step = shape.empty() ? 0 : strides[shape.size() - 1];

  for_each_offset(shape, strides, [&](std::int64_t row) {
    for (std::int64_t column = 0; column < length; ++column) {
      visit(row + column * step);
    }
  });
}

/// Each index replaces one coordinate of its own position.
class ElementAddressing {
 public:
  struct Parameters {
    std::int64_t axis = 0;

    static Parameters parse(const Definition& definition) {
      return {definition.integer("axis", 0)};
    }
  };

  static std::optional<Dims> picked_shape(const Parameters& parameters, const Dims& data,
                                          const Dims& indices) {
    require_rank(indices, data.size(), "the indices");
    const std::size_t indexed = resolve_axis(parameters.axis, data.size());

    for (std::size_t axis = 0; axis < data.size(); ++axis) {
      const Dim room = data[axis] - indices[axis];
      if (axis != indexed && room.is_number() && room.value() < 0) {
        fail<InputError>("indices of shape {} reach outside data of shape {}", to_string(indices),
                         to_string(data));
      }
    }
    return indices;
  }

  ElementAddressing(const Parameters& parameters, const Shape& data, const Shape& indices)
      : shape_(indices), strides_(dense_strides(data)) {
    const std::size_t axis = resolve_axis(parameters.axis, data.size());
    size_ = data[axis];
    stride_ = std::exchange(strides_[axis], 0);
  }

  template <class Visitor>
  void walk(const std::int64_t* indices, const Visitor& visit) const {
    for_each_offset_by_rows(shape_, strides_, [&](std::int64_t offset) {
      visit(Range{offset + resolve_index(*indices++, size_) * stride_, 1});
    });
  }

  IndexedBlocks blocks() const { return {shape_, strides_, {size_}, {stride_}}; }

 private:
  Shape shape_;
  Strides strides_;
  std::int64_t size_ = 0;
  std::int64_t stride_ = 0;
};

/// The last axis of the indices holds the leading coordinates of a block, after any batch axes.
class BlockAddressing {
 public:
  struct Parameters {
    std::int64_t batch_axes = 0;

    static Parameters parse(const Definition& definition) {
      return {definition.integer("batch_dims", 0)};
    }
  };

  static std::optional<Dims> picked_shape(const Parameters& parameters, const Dims& data,
                                          const Dims& indices) {
    const std::int64_t batch = parameters.batch_axes;
    const bool has_depth = !indices.empty() && indices.back().is_number();

    if (batch < 0 || batch >= std::ssize(indices) ||
        batch + (has_depth ? indices.back().value() : 0) > std::ssize(data)) {
      fail<InputError>("indices of shape {} do not fit data of shape {}", to_string(indices),
                       to_string(data));
    }
    for (std::int64_t axis = 0; axis < batch; ++axis) {
      require_equal(data[axis], indices[axis], "the batch sizes");
    }
    if (!has_depth) {
      return std::nullopt;
    }

    Dims shape = axes_of(indices, 0, indices.size() - 1);
    std::copy(data.begin() + batch + indices.back().value(), data.end(), std::back_inserter(shape));
    return shape;
  }

  BlockAddressing(const Parameters& parameters, const Shape& data, const Shape& indices) {
    const Strides strides = dense_strides(data);
    const std::int64_t first = parameters.batch_axes;
    const std::int64_t last = first + indices.back();

    blocks_.positions = {indices.begin(), indices.end() - 1};
    blocks_.position_strides = {strides.begin(), strides.begin() + first};
    blocks_.position_strides.resize(blocks_.positions.size(), 0);
    blocks_.sizes = {data.begin() + first, data.begin() + last};
    blocks_.strides = {strides.begin() + first, strides.begin() + last};
    blocks_.block_size = element_count({data.begin() + last, data.end()});
  }

  template <class Visitor>
  void walk(const std::int64_t* indices, const Visitor& visit) const {
    for_each_offset_by_rows(blocks_.positions, blocks_.position_strides, [&](std::int64_t offset) {
      for (std::size_t axis = 0; axis < blocks_.sizes.size(); ++axis) {
        offset += resolve_index(*indices++, blocks_.sizes[axis]) * blocks_.strides[axis];
      }
      visit(Range{offset, blocks_.block_size});
    });
  }

  const IndexedBlocks& blocks() const { return blocks_; }

 private:
  IndexedBlocks blocks_;
};

template <class Addressing>
IndexedBlocks blocks_of(const typename Addressing::Parameters& parameters, const Layout& data,
                        const Layout& indices) {
  return Addressing(parameters, data.shape, indices.shape).blocks();
}

}  // namespace headrace
