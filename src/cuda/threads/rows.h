#pragma once

#include "cuda/threads/program.h"
#include "primitives/reduce.h"

// Grid functions whose teams share out a line of elements.

namespace headrace::cuda {

inline constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

/// An item is a line along the axis, whose neighbours are `inner` elements apart.
struct SoftmaxLines {
  const float* input = nullptr;
  float* output = nullptr;
  std::int64_t length = 0;
  std::int64_t inner = 1;
  bool is_logarithmic = false;

  template <class Team>
  HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    const std::int64_t within = take_position(item, inner);
    const float* from = input + item * length * inner + within;
    float* to = output + (from - input);

    float largest = minus_infinity;
    for (std::int64_t index = team.lane; index < length; index += team.size) {
      largest = Largest()(largest, from[index * inner]);
    }
    largest = team.combine(largest, Largest());

    // The peaks' ones are counted apart, since they would round small terms away.
    float peaks = 0;
    float rest = 0;
    for (std::int64_t index = team.lane; index < length; index += team.size) {
      const float shifted = from[index * inner] - largest;
      peaks += shifted == 0 ? 1.0F : 0.0F;
      rest += shifted == 0 ? 0.0F : std::exp(shifted);
    }
    peaks = team.combine(peaks, Sum());
    rest = team.combine(rest, Sum()) + (peaks - 1);

    const float sum = 1 + rest;
    const float logarithm = std::log1p(rest);
    for (std::int64_t index = team.lane; index < length; index += team.size) {
      const float shifted = from[index * inner] - largest;
      to[index * inner] = is_logarithmic ? shifted - logarithm : std::exp(shifted) / sum;
    }
  }
};

/// An item is a row.
struct NormalizeRows {
  const float* input = nullptr;
  float* output = nullptr;
  std::int64_t length = 0;
  float epsilon = 0;
  bool is_centered = true;
  BoundProgram epilogue;

  template <class Team>
  HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    const float* row = input + item * length;
    const auto mean_of = [&](const auto& term) {
      float sum = 0;
      for (std::int64_t index = team.lane; index < length; index += team.size) {
        sum += term(row[index]);
      }
      return team.combine(sum, Sum()) / static_cast<float>(length);
    };

    // The second mean is what rounding cost the first, which matters where the spread is small.
    const float rough = is_centered ? mean_of([](float x) { return x; }) : 0;
    const float rest = is_centered ? mean_of([=](float x) { return x - rough; }) : 0;
    const auto centered = [=](float x) { return x - rough - rest; };

    const float variance = mean_of([=](float x) { return centered(x) * centered(x); });
    const float scale = 1 / std::sqrt(variance + epsilon);

    for (std::int64_t index = team.lane; index < length; index += team.size) {
      const std::int64_t place = item * length + index;
      output[place] = epilogue.finish(centered(row[index]) * scale, place, team.faults);
    }
  }
};

/// An item is an element of the output. `T` is the type itself, or for integers their widest.
template <class T>
struct ReduceElements {
  /// Of the input: to an item's first term, and from there to the others.
  Walk<1> items;
  Walk<1> terms;
  std::int64_t term_count = 0;

  Reduction reduction = Reduction::sum;
  T identity{};
  DataType dtype = DataType::undefined;
  Source input;
  Destination output;

  HOST_DEVICE T combine(T left, T right) const {
    switch (reduction) {
      case Reduction::product:
        return scalar::multiply(left, right);
      case Reduction::maximum:
        return scalar::maximum(left, right);
      case Reduction::minimum:
        return scalar::minimum(left, right);
      default:
        return scalar::add(left, right);
    }
  }

  template <class Team>
  HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    constexpr bool is_floating = std::floating_point<T>;
    const std::int64_t first = items.offsets(item)[0];

    T result = identity;
    for (std::int64_t term = team.lane; term < term_count; term += team.size) {
      const Bits bits = input.load(first + terms.offsets(term)[0]);
      result = combine(result, is_floating ? from_bits<T>(bits) : read_as<T>(dtype, bits));
    }
    result = team.combine(result, [this](T left, T right) { return combine(left, right); });

    if (reduction == Reduction::mean && (is_floating || term_count > 0)) {
      result /= static_cast<T>(term_count);
    }
    if (team.lane == 0) {
      output.store(item, is_floating ? to_bits(result) : write_as(dtype, result));
    }
  }
};

}  // namespace headrace::cuda
