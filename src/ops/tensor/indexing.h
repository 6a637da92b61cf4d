#pragma once

#include <cstring>
#include <utility>

#include "base/elements.h"
#include "base/errors.h"
#include "graph/definition.h"
#include "lowering/emit/conversion.h"
#include "ops/host_threads.h"
#include "primitives/movement.h"

// What gathering and scattering by a tensor of indices have in common.

namespace headrace {

/// For one that counts from the end. Throws `InputError` if it is out of range.
std::int64_t resolve_unusual_index(std::int64_t index, std::int64_t size);

inline std::int64_t resolve_index(std::int64_t index, std::int64_t size) {
  if (static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(size)) [[likely]] {
    return index;
  }
  return resolve_unusual_index(index, size);
}

/// Where the blocks that indices pick lie in dense data.
struct Places {
  struct Run {
    std::int64_t place;
    std::int64_t position;
    std::int64_t count;
  };

  IndexedBlocks blocks;

  /// Unless null, the walk, taken once for a plan and with neighbouring blocks joined. Exporters
  /// write an assignment to a slice with an index for each element, and this makes it a few copies.
  std::shared_ptr<const std::vector<Run>> runs{};

  std::size_t held_bytes() const { return runs == nullptr ? 0 : runs->capacity() * sizeof(Run); }

  /// How many blocks there are, or with runs, how many of those.
  std::int64_t count() const {
    return runs != nullptr ? std::ssize(*runs) : element_count(blocks.positions);
  }

  /// Calls `visit(place, position, count)` for some of them, in order. `count` elements of the data
  /// from `place` on go with those from `position` on among all that are picked.
  template <class Visitor>
  void walk(Range items, const std::int64_t* indices, const Visitor& visit) const {
    if (runs != nullptr) {
      for (const Run& run : std::span(*runs).subspan(items.first, items.count)) {
        visit(run.place, run.position, run.count);
      }
    } else if (blocks.sizes.size() == 1 && blocks.block_size == 1) {
      // Single elements are too little work to hide the general loop.
      for_each_row(items, [&](Range row, std::int64_t offset, std::int64_t step) {
        // Copies, since a store of bytes could change anything else for all that the compiler
        // knows.
        const Visitor local = visit;
        const std::int64_t* given = indices;
        const std::int64_t size = blocks.sizes[0];
        const std::int64_t stride = blocks.strides[0];
        const std::int64_t end = row.end();

#pragma GCC unroll 4
        for (std::int64_t item = row.first; item < end; ++item, offset += step) {
          local(offset + resolve_index(given[item], size) * stride, item,
                std::integral_constant<std::int64_t, 1>());
        }
      });
    } else {
      for_each_row(items, [&](Range row, std::int64_t offset, std::int64_t step) {
        const std::int64_t* next = indices + row.first * std::ssize(blocks.sizes);
        for (std::int64_t item = row.first; item < row.end(); ++item, offset += step) {
          std::int64_t place = offset;
          for (std::size_t axis = 0; axis < blocks.sizes.size(); ++axis) {
            place += resolve_index(*next++, blocks.sizes[axis]) * blocks.strides[axis];
          }
          visit(place, item * blocks.block_size, blocks.block_size);
        }
      });
    }
  }

  /// Calls `visit(row, offset, step)` for the positions' runs along their last axis, with how far
  /// into the data the first moves by itself, and each next one.
  template <class Visitor>
  void for_each_row(Range items, const Visitor& visit) const {
    const Shape& shape = blocks.positions;
    if (items.count == 0 || shape.empty()) {
      visit(items, 0, 0);
      return;
    }

    Shape index = index_at(items.first, shape);
    for (std::int64_t first = items.first; first < items.end();) {
      const Range row{first, std::min(shape.back() - index.back(), items.end() - first)};
      visit(row, offset_of(index, blocks.position_strides), blocks.position_strides.back());
      first = row.end();

      index.back() = shape.back() - 1;
      advance_index(index, shape);
    }
  }
};

/// Copies so many elements. Many blocks are only one, for which a call would cost several moves.
template <class Size>
void copy_block(const std::byte* source, std::int64_t count, Size element_bytes,
                std::byte* target) {
  if (count == 1) {
    std::memcpy(target, source, element_bytes);
  } else {
    std::copy_n(source, count * element_bytes, target);
  }
}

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
