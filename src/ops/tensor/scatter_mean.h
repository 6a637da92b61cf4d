#pragma once

#include <type_traits>

#include "base/data_types.h"
#include "ops/tensor/indexing.h"

namespace headrace {

/// A scatter in which each element that is addressed becomes the mean of itself and its updates.
/// Inputs: the data, the indices and the updates, all dense.
class ScatterMeanKernel {
 public:
  ScatterMeanKernel(Places places, const Operands& operands)
      : places_(std::move(places)),
        dtype_(operands.output().dtype),
        size_(operands.output().element_count()) {}

  std::size_t workspace_bytes() const {
    return visit_native_type(dtype_, [&]<class T>(T /*type*/) { return size_ * sizeof(Tally<T>); });
  }

  void launch(const Launch& launch) const {
    visit_native_type(dtype_, [&]<class T>(T /*type*/) { average<T>(launch); });
  }

 private:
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

  template <class T>
  void average(const Launch& launch) const {
    const T* data = launch.input<T>(0);
    const T* updates = launch.input<T>(2);
    auto* tallies = reinterpret_cast<Tally<T>*>(launch.workspace);

    for (std::int64_t index = 0; index < size_; ++index) {
      tallies[index] = {+data[index], 1};
    }

    places_.walk(launch.input<std::int64_t>(1), [&](Range block) {
      for (std::int64_t index = block.first; index < block.end(); ++index) {
        tallies[index].sum += *updates++;
        ++tallies[index].count;
      }
    });

    for (std::int64_t index = 0; index < size_; ++index) {
      launch.output<T>()[index] = tallies[index].count == 1 ? data[index] : tallies[index].mean();
    }
  }

  Places places_;
  DataType dtype_;
  std::int64_t size_;
};

}  // namespace headrace
