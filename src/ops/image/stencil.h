#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>

#include "platform/wide_vectors.h"

namespace headrace {

struct StencilTap {
  std::int64_t index;
  float weight;

  bool is_inside(std::int64_t size) const { return index >= 0 && index < size; }
};

/// The elements of a plane that make the value at a place between them, and their weights. It is
/// built one axis at a time, with `width` taps along each, and then serves every channel.
template <std::size_t width>
class Stencil {
 public:
  using Taps = std::array<StencilTap, width>;

  /// So many are made before they are applied, so that a channel's results are written together.
  static constexpr std::int64_t block_size = width > 2 ? 16 : 64;

  /// A stencil of no axes.
  void reset() {
    taps_[0] = {0, 1};
    count_ = 1;
  }

  /// Adds the plane's next axis, of three at most. Taps outside it read zero, and so are dropped.
  void add_axis(const Taps& taps, std::int64_t size) {
    if (std::ranges::all_of(taps, [&](const StencilTap& tap) { return tap.is_inside(size); }))
        [[likely]] {
      spread(taps, width, size);
      return;
    }

    Taps inside{};
    std::size_t count = 0;
    for (const StencilTap& tap : taps) {
      inside[count] = {tap.index, tap.weight};
      count += tap.is_inside(size) ? 1 : 0;
    }
    spread(inside, count, size);
  }

  /// The same for the two neighbours of `place`, which may be any number.
  void add_linear_axis(float place, std::int64_t size) {
    if (!(place > -1 && place < static_cast<float>(size))) {
      count_ = 0;
      return;
    }

    const float below = std::floor(place);
    const auto index = static_cast<std::int64_t>(below);
    add_axis({{{index, 1 - (place - below)}, {index + 1, place - below}}}, size);
  }

  std::span<const StencilTap> taps() const { return {taps_.data(), count_}; }

  float apply(const float* plane) const {
    // The inside of a picture gets a loop of a known length.
    return count_ == width * width ? sum(plane, width * width) : sum(plane, count_);
  }

  /// The same for some neighbouring channels of pixels that lie `step` apart.
  void apply(const float* pixels, std::int64_t step, std::span<float> results) const {
    if (count_ == width * width) {
      sum_channels(pixels, step, results, std::integral_constant<std::size_t, width * width>());
    } else {
      sum_channels(pixels, step, results, count_);
    }
  }

 private:
  void sum_channels(const float* pixels, std::int64_t step, std::span<float> results,
                    auto count) const {
    const std::size_t channels = results.size();

    HEADRACE_INDEPENDENT_ROUNDS
    for (std::size_t channel = 0; channel < channels; ++channel) {
      results[channel] = sum(pixels + channel, count, step);
    }
  }

  void spread(const Taps& taps, std::size_t inside, std::int64_t size) {
    // From the end, so that nothing is overwritten before it is read.
    for (std::size_t index = count_; index-- > 0;) {
      const StencilTap outer{taps_[index].index, taps_[index].weight};
      for (std::size_t tap = 0; tap < width && tap < inside; ++tap) {
        taps_[index * inside + tap] = {outer.index * size + taps[tap].index,
                                       outer.weight * taps[tap].weight};
      }
    }
    count_ *= inside;
  }

  float sum(const float* plane, std::size_t count, std::int64_t step = 1) const {
    float total = 0;
    for (std::size_t tap = 0; tap < count; ++tap) {
      total += taps_[tap].weight * plane[taps_[tap].index * step];
    }
    return total;
  }

  std::array<StencilTap, width * width * width> taps_;
  std::size_t count_;
};

using LinearStencil = Stencil<2>;

template <class Stencil>
using StencilBlock = std::array<Stencil, Stencil::block_size>;

}  // namespace headrace
