// Highway includes this file once for each target, so its guard flips.
#if defined(HEADRACE_CPU_SIMD_FINISH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_CPU_SIMD_FINISH_INL_H
#undef HEADRACE_CPU_SIMD_FINISH_INL_H
#else
#define HEADRACE_CPU_SIMD_FINISH_INL_H
#endif

#include "cpu/simd/finish.h"
#include "cpu/simd/math-inl.h"
#include "cpu/simd/part-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {

/// Makes the compiler forget what it knows of a value. Otherwise it works out every row's address
/// and test ahead of the loops, and then has to fetch them from the stack.
template <class T>
HWY_INLINE void keep_in_register(T& value) {
  asm volatile("" : "+r"(value));
}

// A tile of sums has the same few vectors of a plane for each of several filters. These two say
// where in the plane those lie.

/// Vectors side by side. Only the last may be partial.
template <std::int64_t count>
struct SideBySide {
  static constexpr std::int64_t vectors = count;

  std::int64_t first;
  Part last;

  HWY_INLINE Vector read(const float* plane, std::int64_t vector) const {
    const float* source = plane + first + vector * lanes;
    return vector + 1 < count ? load(source) : load(source, last);
  }

  HWY_INLINE void write(const Vector* values, float* plane) const {
#pragma GCC unroll 8
    for (std::int64_t vector = 0; vector + 1 < count; ++vector) {
      store(values[vector], plane + first + vector * lanes);
    }
    store(values[count - 1], plane + first + (count - 1) * lanes, last);
  }
};

/// A vector in each of several rows. Only the first `rows` are in the plane.
template <std::int64_t count>
struct Stacked {
  static constexpr std::int64_t vectors = count;

  std::int64_t first;
  std::int64_t width;
  std::int64_t rows;
  Part part;

  HWY_INLINE Vector read(const float* plane, std::int64_t row) const {
    return load(plane + first + std::min(row, rows - 1) * width, part);
  }

  HWY_INLINE void write(const Vector* values, float* plane) const {
    float* target = plane + first;
#pragma GCC unroll 8
    for (std::int64_t row = 0; row < count; ++row, target += width) {
      if (HWY_UNLIKELY(row == rows)) {
        return;
      }
      keep_in_register(target);
      store(values[row], target, part);
    }
  }
};

template <auto function, std::int64_t filters, std::int64_t vectors>
HWY_INLINE void combine_with_numbers(Vector* sums, const float* numbers, std::int64_t stride) {
#pragma GCC unroll 12
  for (std::int64_t filter = 0; filter < filters; ++filter) {
    const Vector number = splat(numbers[filter * stride]);
#pragma GCC unroll 8
    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      sums[filter * vectors + vector] = function(sums[filter * vectors + vector], number);
    }
  }
}

template <auto function, std::int64_t filters, class Place>
HWY_INLINE void combine_with_planes(Vector* sums, const Place& place, const float* planes,
                                    std::int64_t stride) {
#pragma GCC unroll 24
  for (std::int64_t index = 0; index < filters * Place::vectors; ++index) {
    const float* plane = planes + index / Place::vectors * stride;
    sums[index] = function(sums[index], place.read(plane, index % Place::vectors));
  }
}

template <std::int64_t filters, class Place>
HWY_INLINE void write_tile(const Vector* sums, const Place& place, float* planes,
                           std::int64_t stride) {
#pragma GCC unroll 12
  for (std::int64_t filter = 0; filter < filters; ++filter) {
    place.write(sums + filter * Place::vectors, planes + filter * stride);
  }
}

/// Takes a tile of `filters` filters from `first_filter` on through the steps.
template <std::int64_t filters, class Place>
HWY_INLINE void finish_tile(Vector* sums, const Place& place, Finish steps,
                            std::int64_t first_filter) {
  using Kind = FinishStep::Kind;
  constexpr std::int64_t vectors = Place::vectors;

  for (const FinishStep& step : steps) {
    const std::int64_t stride = step.filter_stride;
    const float* operand = step.operand + first_filter * stride;

    switch (step.kind) {
      case Kind::add:
        combine_with_numbers<add, filters, vectors>(sums, operand, stride);
        break;
      case Kind::multiply:
        combine_with_numbers<multiply, filters, vectors>(sums, operand, stride);
        break;
      case Kind::divide:
        combine_with_numbers<divide, filters, vectors>(sums, operand, stride);
        break;
      case Kind::minimum:
        combine_with_numbers<minimum, filters, vectors>(sums, operand, stride);
        break;
      case Kind::maximum:
        combine_with_numbers<maximum, filters, vectors>(sums, operand, stride);
        break;
      case Kind::add_planes:
        combine_with_planes<add, filters>(sums, place, operand, stride);
        break;
      case Kind::multiply_planes:
        combine_with_planes<multiply, filters>(sums, place, operand, stride);
        break;
      case Kind::save:
        write_tile<filters>(sums, place, const_cast<float*>(operand), stride);
        break;
    }
  }
}

}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#endif
