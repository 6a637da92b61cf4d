#pragma once

#include <string>
#include <vector>

#include "base/elements.h"
#include "cpu/movement/ragged_rows.h"
#include "harness.h"

namespace headrace::cpu::testing {

/// From a string of ones and zeros for each sample.
inline Array mask_of(const std::vector<std::string>& samples) {
  Array mask = Array::blank({std::ssize(samples), std::ssize(samples[0])}, DataType::boolean);
  for_each_index(mask.shape(), [&](const Shape& index) {
    mask.set(index, samples[index[0]][index[1]] == '1' ? 1 : 0);
  });
  return mask;
}

inline Array find_rows(const Array& live) {
  return run<FindRowsKernel>(NoParameters(), {live},
                             {live.shape()[0], RaggedRows::header + live.shape()[1]}, 1,
                             DataType::int64);
}

}  // namespace headrace::cpu::testing
