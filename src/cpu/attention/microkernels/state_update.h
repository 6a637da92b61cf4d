#pragma once

#include <cstdint>

namespace headrace::cpu::simd {

/// One token of linear attention, on a band of one state's columns. No column reads another.
struct StateUpdate {
  std::int64_t depth = 0;

  /// Those of the band that count. Its rows are always `band_columns` long.
  std::int64_t columns = 0;
  float* band = nullptr;

  const float* key = nullptr;
  const float* value = nullptr;
  const float* decay = nullptr;
  std::int64_t decay_stride = 0;

  /// Null without the delta rule.
  const float* rate = nullptr;

  /// Dense rows, each of which gives a row of the result.
  const float* queries = nullptr;
  std::int64_t query_count = 0;
  float* results = nullptr;
  std::int64_t result_stride = 0;
};

struct StateUpdater {
  std::int64_t band_columns;
  void (*update)(const StateUpdate& step);
};

/// That of the active instruction set.
StateUpdater state_updater();

}  // namespace headrace::cpu::simd
