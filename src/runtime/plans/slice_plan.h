#pragma once

#include "runtime/plans/slice_rule.h"
#include "runtime/program/kernel.h"

namespace headrace {

class ShapePlan;

/// What a body's shape stage is given.
struct Slice {
  /// Per stretch of the rule.
  std::vector<Range> spans;

  /// For each of its kernels.
  int threads = 1;

  std::size_t held_bytes() const { return spans.size() * sizeof(Range); }
};

/// How a region runs at one set of shapes. A slice's working set is
/// `bytes_per_index * size + shared_bytes`.
struct SlicePlan {
  /// Slices that differ only in where they lie, such as all but the first and the last.
  struct Kind {
    Slice first;

    /// The enclosing plan makes it, once it knows which outputs are needed.
    std::shared_ptr<const ShapePlan> plan{};
  };

  const SliceRule* rule = nullptr;

  std::int64_t extent = 0;
  std::int64_t bytes_per_index = 0;
  std::int64_t shared_bytes = 0;

  /// Slice `i` starts at `i * size`, and the last one takes what is left. A count of 1 means the
  /// plain path, and then there are no kinds.
  std::int64_t size = 0;
  std::int64_t count = 1;

  /// How many slices are in flight, and the arena that each has.
  int window = 1;
  std::size_t arena_bytes = 0;

  std::vector<Kind> kinds{};
  std::vector<std::uint32_t> kind_of_slice{};

  /// Per slice and operand, where its part starts.
  std::vector<std::int64_t> byte_offsets{};

  std::size_t held_bytes() const;
};

/// Throws `InputError` unless both are at least 1.
void require_slices(std::int64_t size, int window);

/// Inputs: a `SliceRule`, the number of threads, then the rest of the rule's arguments. Outputs:
/// the `SlicePlan`, whether it has more than one slice, and a `Layout` that the enclosing plan sets
/// to that of the window's arenas.
extern const Kernel choose_slices_kernel;

}  // namespace headrace
