#include "runtime/memory/memory_plan.h"

#include <algorithm>
#include <utility>

#include "base/layout.h"
#include "base/memory.h"

namespace headrace {
namespace {

using Home = ProgramBuffer::Home;

/// A buffer while it is being placed. Buffers form trees, and only a root gets memory of its own.
struct Block {
  std::uint32_t parent = 0;

  /// From the parent's start; for a root, from the start of its home.
  std::size_t offset = 0;

  std::size_t bytes = 0;

  /// How much of it other buffers' writers fill.
  std::size_t moved_bytes = 0;

  bool is_active = false;
  Lifetime lifetime;
};

struct Position {
  std::uint32_t root = 0;
  std::size_t offset = 0;
};

/// Bytes of the arena that are in use for some time.
struct Occupied {
  std::size_t offset = 0;
  std::size_t end = 0;
  Lifetime* lifetime = nullptr;
};

/// Each block is placed by a pass over those that are alive. Real models have a few hundred at
/// most.
constexpr std::size_t most_occupied = 512;

/// Takes pairs of neighbours for one, which frees the bytes of either only when both have ended. It
/// joins the narrower half of the pairs, so that little is held for longer than it is needed.
void join_small_neighbours(std::vector<Occupied>& by_offset) {
  const auto joined_bytes = [&](std::size_t first) {
    return std::max(by_offset[first].end, by_offset[first + 1].end) - by_offset[first].offset;
  };

  std::vector<std::size_t> widths;
  for (std::size_t first = 0; first + 1 < by_offset.size(); first += 2) {
    widths.push_back(joined_bytes(first));
  }
  const auto median = widths.begin() + std::ssize(widths) / 2;
  std::ranges::nth_element(widths, median);

  std::vector<Occupied> fewer;
  for (std::size_t index = 0; index < by_offset.size(); ++index) {
    Occupied& last = fewer.emplace_back(by_offset[index]);

    if (index % 2 == 0 && index + 1 < by_offset.size() && joined_bytes(index) <= *median) {
      const Occupied& next = by_offset[++index];
      last.end = std::max(last.end, next.end);
      last.lifetime->extend(*next.lifetime);
    }
  }
  by_offset = std::move(fewer);
}

/// What a kernel needs to write that layout, which may be a part of a larger tensor.
std::size_t spanned_bytes(const Layout& layout) {
  if (layout.is_dense()) {
    return layout.byte_count();
  }

  const auto spanned = static_cast<std::size_t>(layout.spanned_elements());
  return std::max(layout.byte_count(), spanned * size_of(layout.dtype));
}

class MemoryPlanner {
 public:
  MemoryPlanner(const Program& program, const Frames& frames, const std::vector<bool>& active_steps)
      : program_(program), frames_(frames), is_idle_(active_steps.size()) {
    blocks_.reserve(program.buffers.size());

    for (const ProgramBuffer& buffer : program.buffers) {
      Block block{.parent = static_cast<std::uint32_t>(blocks_.size()),
                  .lifetime = buffer.lifetime};
      block.is_active = buffer.home == Home::input || active_steps[buffer.writing_step];
      if (block.is_active && buffer.home != Home::input) {
        block.bytes = spanned_bytes(frames.at<Layout>(buffer.layout));
      }
      blocks_.push_back(block);
    }

    for (const ClosureCall& call : program.closure_calls) {
      if (active_steps[call.step]) {
        account_for_closure(call, active_steps);
      }
    }
  }

  MemoryPlan plan() {
    // Views come first: kernels rely on those, whereas a move only saves time.
    for (const PossibleView& view : program_.views) {
      if (blocks_[view.buffer].is_active && frames_.at<bool>(view.condition) == view.value) {
        nest(view.buffer, locate(view.source_buffer));
        is_idle_[program_.buffers[view.buffer].writing_step] = true;
      }
    }
    for (const PossibleMove& move : program_.moves) {
      try_move(move);
    }

    MemoryPlan plan;
    plan.is_idle = std::move(is_idle_);
    const std::array<std::vector<Block*>, place_count> roots = arena_blocks();
    for (std::size_t place = 0; place < place_count; ++place) {
      plan.arena_bytes[place] = place == index_of(Place::host)
                                    ? place_between_redzones(roots[place])
                                    : place_in_arena(roots[place]);
    }
    if constexpr (has_address_sanitizer) {
      plan.redzones = list_redzones();
    }
    plan.placements.reserve(blocks_.size());

    for (std::uint32_t index = 0; index < blocks_.size(); ++index) {
      const auto [root, offset] = locate(index);
      const ProgramBuffer& owner = program_.buffers[root];
      plan.placements.push_back(
          {owner.home, owner.place, owner.position, blocks_[root].offset + offset});
    }
    return plan;
  }

 private:
  void account_for_closure(const ClosureCall& call, const std::vector<bool>& active_steps) {
    for (const std::uint32_t buffer : call.read_buffers) {
      blocks_[buffer].lifetime.extend(blocks_[call.workspace].lifetime);
    }
    for (const ClosureCall::Output& output : call.outputs) {
      if (!output.is_needed(active_steps)) {
        blocks_[output.buffer].bytes = 0;
      }
    }
  }

  /// Hangs the blocks on the way straight from the root, since Concats can form a long chain.
  Position locate(std::uint32_t index) {
    Position position{index};
    for (; blocks_[position.root].parent != position.root;
         position.root = blocks_[position.root].parent) {
      position.offset += blocks_[position.root].offset;
    }

    for (std::size_t offset = position.offset; index != position.root;) {
      Block& block = blocks_[index];
      index = std::exchange(block.parent, position.root);
      offset -= std::exchange(block.offset, offset);
    }
    return position;
  }

  void nest(std::uint32_t index, const Position& place) {
    blocks_[index].parent = place.root;
    blocks_[index].offset = place.offset;
    blocks_[place.root].lifetime.extend(blocks_[index].lifetime);
  }

  /// Buffers are written once, so a source may live inside its target even if others read it later.
  void try_move(const PossibleMove& move) {
    const Position source = locate(move.source_buffer);
    const Position target = locate(move.target_buffer);
    const auto& source_layout = frames_.at<Layout>(move.source_layout);
    const auto& target_layout = frames_.at<Layout>(move.target_layout);

    // What a device's stream writes late must stay out of the caller's memory.
    const ProgramBuffer& owner = program_.buffers[source.root];
    const bool may_leave = owner.home == Home::arena && owner.place != Place::staging;

    if (blocks_[move.target_buffer].is_active && source.root != target.root && may_leave &&
        fills_just(source.root, source_layout, target_layout)) {
      nest(source.root, {target.root, target.offset + target_layout.byte_offset});
      count_as_moved(move.target_buffer, target_layout.byte_count());
    }
  }

  void count_as_moved(std::uint32_t index, std::size_t bytes) {
    const ProgramBuffer& buffer = program_.buffers[index];
    blocks_[index].moved_bytes += bytes;

    if (blocks_[index].moved_bytes == frames_.at<Layout>(buffer.layout).byte_count()) {
      is_idle_[buffer.writing_step] = true;
    }
  }

  /// Whether the block's writer, moved to `target`, would put `source` there and touch nothing
  /// else.
  bool fills_just(std::uint32_t root, const Layout& source, const Layout& target) const {
    if (source.byte_count() != blocks_[root].bytes) {
      return false;
    }
    if (source.is_dense()) {
      return target.is_dense();
    }

    for (std::size_t axis = 0; axis < source.rank(); ++axis) {
      if (source.shape[axis] > 1 && source.strides[axis] != target.strides[axis]) {
        return false;
      }
    }
    return true;
  }

  /// Per place, the roots that need arena bytes, in the order that they are first written.
  std::array<std::vector<Block*>, place_count> arena_blocks() {
    std::array<std::vector<Block*>, place_count> roots;
    std::vector<bool> is_listed(blocks_.size());
    roots[index_of(Place::host)].reserve(blocks_.size());

    for (std::uint32_t index = 0; index < blocks_.size(); ++index) {
      const std::uint32_t root = locate(index).root;
      if (program_.buffers[root].home == Home::arena && blocks_[root].bytes > 0 &&
          !is_listed[root]) {
        is_listed[root] = true;
        roots[index_of(program_.buffers[root].place)].push_back(&blocks_[root]);
      }
    }
    return roots;
  }

  static std::size_t place_between_redzones(const std::vector<Block*>& roots) {
    for (Block* block : roots) {
      block->bytes += 2 * Redzone::width;
    }
    const std::size_t arena_bytes = place_in_arena(roots);

    for (Block* block : roots) {
      block->bytes -= 2 * Redzone::width;
      block->offset += Redzone::width;
    }
    return has_address_sanitizer ? round_up(arena_bytes, buffer_alignment) : arena_bytes;
  }

  std::vector<Redzone> list_redzones() {
    std::vector<Redzone> redzones;
    for (std::uint32_t index = 0; index < blocks_.size(); ++index) {
      const std::uint32_t root = locate(index).root;
      const ProgramBuffer& owner = program_.buffers[root];

      if (blocks_[index].is_active && blocks_[root].bytes > 0 && owner.home == Home::arena &&
          owner.place == Place::host) {
        redzones.push_back(
            {program_.buffers[index].writing_step, blocks_[root].offset, blocks_[root].bytes});
      }
    }
    std::ranges::sort(redzones, {}, &Redzone::step);
    return redzones;
  }

  /// Gives each block the lowest offset that is free for its whole lifetime.
  static std::size_t place_in_arena(const std::vector<Block*>& roots) {
    // A block that has ended by `horizons[i]` is in the way of no block from the i-th on.
    // Forgetting those keeps the search linear in the length of the program.
    std::vector<Clock> horizons(roots.size());
    for (std::size_t index = roots.size(); index-- > 0;) {
      const Clock& start = roots[index]->lifetime.start;
      const bool is_last = index + 1 == roots.size();
      horizons[index] = is_last ? start : Clock::earliest(start, horizons[index + 1]);
    }

    std::vector<Occupied> by_offset;
    std::size_t arena_bytes = 0;

    for (std::size_t index = 0; index < roots.size(); ++index) {
      std::erase_if(by_offset, [&](const Occupied& placed) {
        return horizons[index].has_reached(placed.lifetime->end);
      });
      if (by_offset.size() > most_occupied) {
        join_small_neighbours(by_offset);
      }

      Block& block = *roots[index];
      block.offset = lowest_free_offset(block, by_offset);
      by_offset.insert(std::ranges::upper_bound(by_offset, block.offset, {}, &Occupied::offset),
                       {block.offset, block.offset + block.bytes, &block.lifetime});
      arena_bytes = std::max(arena_bytes, block.offset + block.bytes);
    }
    return arena_bytes;
  }

  static std::size_t lowest_free_offset(const Block& block,
                                        const std::vector<Occupied>& by_offset) {
    std::size_t offset = 0;
    for (const Occupied& placed : by_offset) {
      if (placed.offset >= offset + block.bytes) {
        break;
      }
      if (!placed.lifetime->ends_before(block.lifetime)) {
        offset = std::max(offset, round_up(placed.end, buffer_alignment));
      }
    }
    return offset;
  }

  const Program& program_;
  const Frames& frames_;
  std::vector<Block> blocks_;
  std::vector<bool> is_idle_;
};

}  // namespace

MemoryPlan plan_memory(const Program& program, const Frames& frames,
                       const std::vector<bool>& active_steps) {
  return MemoryPlanner(program, frames, active_steps).plan();
}

}  // namespace headrace
