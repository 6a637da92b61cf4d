#pragma once

#include "cuda/threads/rows.h"

namespace headrace::cuda {

/// Where the rows of a query, a key, a value or the output lie within one of the batch.
struct RowStrides {
  std::int64_t row = 0;
  std::int64_t column = 0;
};

struct AttentionProblem {
  enum Tensor : std::uint8_t { query, key, value, output };

  const float* queries = nullptr;
  const float* keys = nullptr;
  const float* values = nullptr;
  float* results = nullptr;

  Walk<4> batch;
  std::array<RowStrides, 4> strides{};

  std::int64_t query_count = 0;
  std::int64_t key_count = 0;
  std::int64_t depth = 0;
  std::int64_t width = 0;

  float scale = 1;

  /// A power of two that makes the sum of all weights 1 at most, so that no sum of values
  /// overflows.
  float damping = 1;
  bool zeroes_nan_weights = false;

  /// Its walk leads to a query's first score, and `key_steps` from there to the others.
  BoundProgram scores;
  BoundProgram::Offsets key_steps{};
};

/// An item is `capacity` columns of one query's result. Neighbouring items are neighbouring
/// queries, so a warp reads each key once. The team shares out the keys, and each of its threads
/// keeps a running softmax in registers.
template <int capacity>
struct Attend : AttentionProblem {
  using Registers = std::array<float, capacity>;

  /// A weighted sum of values, with each weight relative to the largest score so far.
  struct Mixture {
    float largest = minus_infinity;
    float weight = 0;
    Registers sums{};

    /// While no score is finite, all weights are zero.
    HOST_DEVICE float shift() const { return largest == minus_infinity ? 0 : largest; }

    HOST_DEVICE void raise_to(float score) {
      const float factor = std::exp(largest - score);
      largest = score;
      weight *= factor;
      UNROLLED
      for (int column = 0; column < capacity; ++column) {
        sums[column] *= factor;
      }
    }
  };

  HOST_DEVICE std::int64_t part_count() const { return (width + capacity - 1) / capacity; }

  template <class Team>
  HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    const std::int64_t row = take_position(item, query_count);
    const std::int64_t first_column = take_position(item, part_count()) * capacity;
    const std::int64_t columns = width - first_column;

    const Walk<4>::Offsets starts = batch.offsets(item);
    const float* own_query = queries + starts[query] + row * strides[query].row;
    const float* own_values = values + starts[value] + first_column * strides[value].column;
    const BoundProgram::Offsets first_score = scores.walk.offsets(item * query_count + row);
    const Registers held = hold(own_query);

    Mixture mixture;
    for (std::int64_t index = team.lane; index < key_count; index += team.size) {
      const float product = dot(held, own_query, keys + starts[key] + index * strides[key].row);
      const float score = finish_score(product * scale, first_score, index, team.faults);

      if (score > mixture.largest) {
        mixture.raise_to(score);
      }
      mix_in(mixture, std::exp(score - mixture.shift()) * damping, own_values, index, columns);
    }

    const float largest = team.combine(mixture.largest, Largest());
    if (largest > mixture.largest) {
      mixture.raise_to(largest);
    }
    float total = team.combine(mixture.weight, Sum());

    // Zero weights still make NaN of a value that is not finite.
    if (!(total > 0) && (zeroes_nan_weights || key_count == 0)) {
      mixture = {};
      total = 1;
      for (std::int64_t index = team.lane; index < key_count; index += team.size) {
        mix_in(mixture, 0, own_values, index, columns);
      }
    }

    float* result = results + starts[output] + row * strides[output].row + first_column;
    UNROLLED
    for (int column = 0; column < capacity; ++column) {
      const float sum = team.combine(mixture.sums[column], Sum());
      if (column < columns && team.lane == 0) {
        result[column] = sum / total;
      }
    }
  }

 private:
  HOST_DEVICE Registers hold(const float* own_query) const {
    Registers held{};
    UNROLLED
    for (int index = 0; index < capacity; ++index) {
      held[index] = index < depth ? own_query[index * strides[query].column] : 0;
    }
    return held;
  }

  HOST_DEVICE float dot(const Registers& held, const float* own_query, const float* own_key) const {
    float sum = 0;
    UNROLLED
    for (int index = 0; index < capacity; ++index) {
      sum += index < depth ? held[index] * own_key[index * strides[key].column] : 0;
    }

    for (std::int64_t index = capacity; index < depth; ++index) {
      sum += own_query[index * strides[query].column] * own_key[index * strides[key].column];
    }
    return sum;
  }

  HOST_DEVICE float finish_score(float score, BoundProgram::Offsets offsets, std::int64_t index,
                                 FaultReporter faults) const {
    UNROLLED
    for (std::size_t input = 0; input < BoundProgram::max_inputs; ++input) {
      offsets[input] += index * key_steps[input];
    }
    return from_bits<float>(scores.evaluate(offsets, to_bits(score), faults));
  }

  HOST_DEVICE void mix_in(Mixture& mixture, float weight, const float* own_values,
                          std::int64_t index, std::int64_t columns) const {
    const float* row = own_values + index * strides[value].row;

    mixture.weight += weight;
    UNROLLED
    for (int column = 0; column < capacity; ++column) {
      mixture.sums[column] += column < columns ? weight * row[column * strides[value].column] : 0;
    }
  }
};

}  // namespace headrace::cuda
