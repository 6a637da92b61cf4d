#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>

namespace headrace {

/// The elements of a plane that make the value at a place between them, and their weights. It is
/// built one axis at a time, and then serves every channel.
class Stencil {
 public:
  struct Tap {
    std::int64_t index;
    float weight;
  };

  /// The most along one axis, of which there are three at most.
  static constexpr std::size_t max_taps = 4;

  Stencil() { taps_[0] = {0, 1}; }

  /// Adds the plane's next axis. Taps that lie outside it read zero, and so are dropped.
  void add_axis(std::span<const Tap> taps, std::int64_t size) {
    const auto is_inside = [&](const Tap& tap) { return tap.index >= 0 && tap.index < size; };
    const auto inside = static_cast<std::size_t>(std::ranges::count_if(taps, is_inside));

    // From the end, so that nothing is overwritten before it is read.
    for (std::size_t index = count_; index-- > 0;) {
      const Tap outer = taps_[index];
      std::size_t next = index * inside;

      for (const Tap& tap : taps) {
        if (is_inside(tap)) {
          taps_[next++] = {outer.index * size + tap.index, outer.weight * tap.weight};
        }
      }
    }
    count_ *= inside;
  }

  /// The same for the two neighbours of `place`, which may be any number.
  void add_linear_axis(float place, std::int64_t size) {
    if (!(place > -1 && place < static_cast<float>(size))) {
      count_ = 0;
      return;
    }

    const float below = std::floor(place);
    const auto index = static_cast<std::int64_t>(below);
    add_axis(std::array<Tap, 2>{{{index, 1 - (place - below)}, {index + 1, place - below}}}, size);
  }

  std::span<const Tap> taps() const { return {taps_.data(), count_}; }

  float apply(const float* plane) const {
    float sum = 0;
    for (const Tap& tap : taps()) {
      sum += tap.weight * plane[tap.index];
    }
    return sum;
  }

 private:
  std::array<Tap, max_taps * max_taps * max_taps> taps_;
  std::size_t count_ = 1;
};

}  // namespace headrace
