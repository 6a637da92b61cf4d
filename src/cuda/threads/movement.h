#pragma once

#include "cuda/threads/bits.h"
#include "cuda/threads/walk.h"

namespace headrace::cuda {

struct CopyElements {
  /// Of the source and the destination.
  Walk<2> walk;

  Source source;
  Destination destination;

  template <class Team>
  HOST_DEVICE void operator()(std::int64_t item, const Team& /*team*/) const {
    const Walk<2>::Offsets offsets = walk.offsets(item);
    destination.store(offsets[1], source.load(offsets[0]));
  }
};

/// From an element of what some indices pick, to its place in the data.
struct Picker {
  /// Of the data, as if each index were 0, and of the element's first index.
  Walk<2> walk;

  Source indices;

  /// The axes that the indices move along.
  std::size_t depth = 0;
  std::array<std::int64_t, max_rank> sizes{};
  std::array<std::int64_t, max_rank> strides{};

  /// Returns false if an index is out of range.
  HOST_DEVICE bool locate(std::int64_t item, std::int64_t& offset, FaultReporter faults) const {
    const Walk<2>::Offsets offsets = walk.offsets(item);
    offset = offsets[0];

    for (std::size_t axis = 0; axis < depth; ++axis) {
      const Bits bits = indices.load(offsets[1] + static_cast<std::int64_t>(axis));
      const std::int64_t index =
          indices.size == 4 ? from_bits<std::int32_t>(bits) : from_bits<std::int64_t>(bits);

      if (index < -sizes[axis] || index >= sizes[axis]) {
        faults.report(Fault::Kind::index_out_of_range, index, sizes[axis]);
        return false;
      }
      offset += (index < 0 ? index + sizes[axis] : index) * strides[axis];
    }
    return true;
  }
};

struct GatherElements {
  Picker picker;
  Source data;
  Destination output;

  template <class Team>
  HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    std::int64_t offset = 0;
    output.store(item, picker.locate(item, offset, team.faults) ? data.load(offset) : 0);
  }
};

/// An item is an element of the updates. Of those that go to one place, the last must win, so they
/// first claim it.
struct ScatterElements {
  enum class Pass : std::uint8_t { clear, claim, write };

  Picker picker;
  Source updates;
  Destination output;

  /// For each element of the output, the latest item that goes there.
  unsigned long long* claims = nullptr;

  Pass pass = Pass::clear;

  template <class Team>
  HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    std::int64_t offset = 0;
    if (!picker.locate(item, offset, team.faults)) {
      return;
    }

    const auto claim = static_cast<unsigned long long>(item);
    if (pass == Pass::clear) {
      claims[offset] = 0;
    } else if (pass == Pass::claim) {
      team.raise_atomically(claims[offset], claim);
    } else if (claims[offset] == claim) {
      output.store(offset, updates.load(item));
    }
  }
};

}  // namespace headrace::cuda
