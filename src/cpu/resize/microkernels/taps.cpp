#include "cpu/resize/microkernels/taps.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/resize/microkernels/taps.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/part-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

void multiply_add(std::int64_t length, float weight, const float* source, float* target) {
  for_each_vector(length, [&](std::int64_t first, auto count) HWY_ATTR {
    store(hn::MulAdd(splat(weight), load(source + first, count), load(target + first, count)),
          target + first, count);
  });
}

void multiply_add_padded(std::int64_t length, float weight, const float* source, float* target,
                         bool continues) {
  for_each_vector(length, [&](std::int64_t first, auto count) HWY_ATTR {
    const Vector before = continues ? load(target + first) : splat(0);
    store(hn::MulAdd(splat(weight), load(source + first, count), before), target + first);
  });
}

/// As `for_each_vector`, for a body that may do some elements twice. A last, partial vector goes
/// back to be a whole one.
template <class Body>
HWY_INLINE void cover_with_vectors(std::int64_t length, const Body& body) {
  if (length < lanes) {
    for_each_vector(length, body);
    return;
  }
  for_each_step(length, lanes, [&](std::int64_t first) HWY_ATTR { body(first, Whole()); });
}

/// Lanes past the count get the index 0.
template <class Count>
HWY_INLINE hn::Vec<Integers> load_indices(const std::int32_t* indices, Count count) {
  return hn::BitCast(Integers(), load(reinterpret_cast<const float*>(indices), count));
}

/// What a gather would give, far sooner, if `near` begins at the first index and holds the others.
template <class Count>
HWY_INLINE Vector pick(Vector near, const std::int32_t* indices, Count count) {
  const auto offsets =
      hn::Max(load_indices(indices, count) - hn::Set(Integers(), *indices), hn::Zero(Integers()));
  return hn::TableLookupLanes(near, hn::IndicesFromVec(Floats(), offsets));
}

template <bool are_neighbours>
void interpolate(const TapTables tables, const float* source, float* target) {
  cover_with_vectors(tables.outputs, [&](std::int64_t first, auto count) HWY_ATTR {
    Vector sum = splat(0);

    for (std::int64_t tap = 0; tap < tables.taps; ++tap) {
      const std::int64_t entry = tap * tables.outputs + first;
      const std::int32_t* indices = tables.indices + entry;
      const Vector seen = are_neighbours
                              ? pick(load(source + *indices), indices, count)
                              : hn::GatherIndex(Floats(), source, load_indices(indices, count));
      sum = hn::MulAdd(load(tables.weights + entry, count), seen, sum);
    }
    store(sum, target + first, count);
  });
}

/// Adds `taps` of them, from the first on, to the target or else to zero.
template <std::int64_t taps, bool continues>
void add_pixel_taps(const TapTables tables, std::int64_t first_tap, std::int64_t channels,
                    const float* source, float* target) {
  const std::int64_t whole_channels = channels / lanes * lanes;
  const Part rest = lanes_between(0, channels - whole_channels);

  for (std::int64_t output = 0; output < tables.outputs; ++output, target += channels) {
    std::array<const float*, taps> pixels;
    Vectors<taps> weights;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const std::int64_t entry = (first_tap + tap) * tables.outputs + output;
      pixels[tap] = source + tables.indices[entry] * channels;
      weights[tap] = splat(tables.weights[entry]);
    }

    const auto add = [&](std::int64_t channel, auto part) HWY_ATTR {
      Vector sum = continues ? load(target + channel, part) : splat(0);
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        sum = hn::MulAdd(weights[tap], load(pixels[tap] + channel, part), sum);
      }
      store(sum, target + channel, part);
    };

    for (std::int64_t channel = 0; channel < whole_channels; channel += lanes) {
      add(channel, Whole());
    }
    if (whole_channels < channels) {
      add(whole_channels, rest);
    }
  }
}

/// Two taps at a time, which are all that linear upsampling has.
void interpolate_pixels(const TapTables tables, std::int64_t channels, const float* source,
                        float* target) {
  const bool is_odd = tables.taps % 2 == 1;
  (is_odd ? add_pixel_taps<1, false> : add_pixel_taps<2, false>)(tables, 0, channels, source,
                                                                 target);

  for (std::int64_t tap = is_odd ? 1 : 2; tap < tables.taps; tap += 2) {
    add_pixel_taps<2, true>(tables, tap, channels, source, target);
  }
}

void repeat(std::span<const std::int32_t> indices, std::int64_t copies, const float* source,
            float* target) {
  const std::int32_t* table = indices.data();
  const std::int64_t length = std::ssize(indices);
  const std::int64_t source_length = indices.back() + 1;

  cover_with_vectors(length, [=](std::int64_t first, auto count) HWY_ATTR {
    const std::int32_t start = table[first];
    const Vector near = start + lanes <= source_length
                            ? load(source + start)
                            : load(source + start, lanes_between(0, source_length - start));
    const Vector picked = pick(near, table + first, count);

    for (std::int64_t copy = 0; copy < copies; ++copy) {
      store(picked, target + copy * length + first, count);
    }
  });
}

const TapRoutines* find_tap_routines() {
  static constexpr TapRoutines found{multiply_add,      multiply_add_padded, interpolate<false>,
                                     interpolate<true>, interpolate_pixels,  repeat};
  return &found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_tap_routines);

const TapRoutines& tap_routines() {
  return *HWY_DYNAMIC_DISPATCH(find_tap_routines)();
}

}  // namespace headrace::cpu::simd
#endif
