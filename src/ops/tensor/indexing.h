#pragma once

#include <cstring>
#include <utility>

#include "base/elements.h"
#include "base/errors.h"
#include "graph/definition.h"
#include "lowering/emit/conversion.h"
#include "primitives/movement.h"

// What gathering and scattering by a tensor of indices have in common.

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
  const std::int64_t length = shape.empty() ? 1 : std::exchange(shape.back(), 1);
  const std::int64_t step = shape.empty() ? 0 : strides[shape.size() - 1];

  for_each_offset(shape, strides, [&](std::int64_t row) {
    for (std::int64_t column = 0; column < length; ++column) {
      visit(row + column * step);
    }
  });
}

/// Where the blocks that indices pick lie in dense data.
struct Places {
  IndexedBlocks blocks;

  /// Unless null, the walk, taken once for a plan and with neighbouring blocks joined. Exporters
  /// write an assignment to a slice with an index for each element, and this makes it a few copies.
  std::shared_ptr<const std::vector<Range>> runs{};

  std::size_t held_bytes() const { return runs == nullptr ? 0 : runs->capacity() * sizeof(Range); }

  /// Calls `visit` with each block's range of the data's elements, in order.
  template <class Visitor>
  void walk(const std::int64_t* indices, const Visitor& visit) const {
    if (runs != nullptr) {
      std::ranges::for_each(*runs, visit);
    } else if (blocks.sizes.size() == 1 && blocks.block_size == 1) {
      // Single elements are too little work to hide the general loop.
      for_each_offset_by_rows(blocks.positions, blocks.position_strides, [&](std::int64_t offset) {
        visit(Range{offset + resolve_index(*indices++, blocks.sizes[0]) * blocks.strides[0], 1});
      });
    } else {
      for_each_offset_by_rows(blocks.positions, blocks.position_strides, [&](std::int64_t offset) {
        for (std::size_t axis = 0; axis < blocks.sizes.size(); ++axis) {
          offset += resolve_index(*indices++, blocks.sizes[axis]) * blocks.strides[axis];
        }
        visit(Range{offset, blocks.block_size});
      });
    }
  }
};

/// An operation whose first inputs are data and int64 indices. In GatherND and ScatterND, the last
/// axis of the indices holds the leading coordinates of a block, after any batch axes. In the
/// others, each index replaces one coordinate of its own position.
class Indexing : public Operation {
 public:
  explicit Indexing(const Definition& definition)
      : has_coordinates_(definition.type.ends_with("ND")),
        axis_(definition.integer(has_coordinates_ ? "batch_dims" : "axis", 0)) {}

 protected:
  /// Nothing while a rank is open.
  std::optional<Dims> picked_shape(const Inference& rule) const;

  /// For an operation whose result has that shape.
  void link_picked_axes(Inference& rule) const;

  /// For a kernel of the host.
  static Handle<Places> emit_places(Conversion& node, Emitter& emit);

  /// For any other device.
  static void launch_on_blocks(const Primitive<IndexedBlocks>& primitive, Conversion& node,
                               Emitter& emit);

 private:
  IndexedBlocks blocks(const Inference& rule) const;

  bool has_coordinates_;

  /// The first axis that the indices move along.
  std::int64_t axis_;
};

}  // namespace headrace
