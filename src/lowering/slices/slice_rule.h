#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "lowering/emit/halo.h"
#include "runtime/device/host.h"

namespace headrace {

/// From k, b and the extent to the size of a slice and the window.
using SliceTuner = std::function<std::pair<std::int64_t, int>(
    std::int64_t bytes_per_index, std::int64_t shared_bytes, std::int64_t extent)>;

/// How one model is sliced.
struct SliceSettings {
  const Host& host;

  /// Of one core.
  std::int64_t cache_bytes = 0;

  /// If empty, the built-in one.
  SliceTuner tuner{};
};

/// All that is known at load of how a region is cut. An *argument* is the position of an input of
/// the kernel that plans the slices.
struct SliceRule {
  /// An axis of some tensors, of which each slice has a range, its *span*.
  struct Stretch {
    /// The argument that is their whole shape.
    std::uint32_t shape = 0;
    std::size_t axis = 0;

    /// Whether its span is the slice's share of the axis. If not, it is what its readers need.
    bool is_shared_out = true;

    /// Whether a size of 1 just means that every slice has all of it.
    bool may_broadcast = true;
  };

  /// Only in a region with halos: to compute the span of the stretch `reader`, a node reads the
  /// span of `wanted` from a tensor that has the span of `held`.
  struct Read {
    std::uint32_t reader = 0;
    std::uint32_t wanted = 0;
    std::uint32_t held = 0;

    /// Null if it reads the same indices that it writes.
    const Halo* halo = nullptr;

    /// The argument that `halo` takes.
    std::uint32_t parameters = 0;
  };

  /// An input that is cut, or an output.
  struct Operand {
    /// The argument that is its whole layout.
    std::uint32_t layout = 0;
    std::size_t axis = 0;
    std::uint32_t stretch = 0;
  };

  /// Some tensors, as the arguments that are their shapes, each with how many have it.
  using Tally = std::vector<std::pair<std::uint32_t, std::int64_t>>;

  std::shared_ptr<const SliceSettings> settings;

  /// For reports: what the axis is, and which it is of the first node's output.
  std::string_view kind;
  std::size_t axis = 0;

  /// Which of the graph's outer regions it is, or lies within.
  std::size_t number = 0;
  bool is_inner = false;

  /// Whether the region has ragged rows. Its closure then has one more output, an int64 scalar that
  /// counts the live ones.
  bool is_ragged = false;

  std::vector<Stretch> stretches{};

  /// Readers come before what they read.
  std::vector<Read> reads{};

  /// The closure's inputs that are cut, and its outputs.
  std::vector<Operand> inputs{};
  std::vector<Operand> outputs{};

  /// The cut tensors that exist at once, at each point where the most might.
  std::vector<Tally> moments{};
  Tally written{};

  /// What every slice reads whole.
  Tally shared{};

  /// In place of what those give, where a node states them.
  std::optional<std::int64_t> bytes_per_index{};
  std::optional<std::int64_t> shared_bytes{};
};

}  // namespace headrace
