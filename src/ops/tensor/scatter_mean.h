#pragma once

#include <type_traits>

#include "ops/tensor/indexing.h"

namespace headrace {

/// Its sum is wide enough that no finite mean overflows on the way.
template <class T>
struct Tally {
  using Wide = std::conditional_t<sizeof(T) <= sizeof(float), double, long double>;

  std::conditional_t<std::is_integral_v<T>, __int128, Wide> sum;
  std::int64_t count;

  /// Integers round down.
  T mean() const {
    const auto divisor = static_cast<decltype(sum)>(count);
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(sum / divisor - (sum % divisor < 0 ? 1 : 0));
    } else {
      return static_cast<T>(sum / divisor);
    }
  }
};

/// Makes each element that is addressed the mean of itself and its updates. The inputs are the
/// data, the indices and the updates, and the workspace has a `Tally` for each of the `size`
/// elements.
template <class T>
void scatter_mean(const Places& places, std::int64_t size, const Launch& launch) {
  const T* data = launch.input<T>(0);
  const T* updates = launch.input<T>(2);
  auto* tallies = reinterpret_cast<Tally<T>*>(launch.workspace);

  for (std::int64_t index = 0; index < size; ++index) {
    tallies[index] = {+data[index], 1};
  }

  places.walk({0, places.count()}, launch.input<std::int64_t>(1),
              [&](std::int64_t place, std::int64_t position, std::int64_t count) {
                for (std::int64_t index = 0; index < count; ++index) {
                  tallies[place + index].sum += updates[position + index];
                  ++tallies[place + index].count;
                }
              });

  for (std::int64_t index = 0; index < size; ++index) {
    launch.output<T>()[index] = tallies[index].count == 1 ? data[index] : tallies[index].mean();
  }
}

}  // namespace headrace
