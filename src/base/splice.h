#pragma once

#include "headrace/shape.h"

namespace headrace {

/// `all` with `middle` in place of its `count` axes from `first` on.
template <class T>
PerAxis<T> spliced(const PerAxis<T>& all, std::size_t first, std::size_t count,
                   const PerAxis<T>& middle = {}) {
  PerAxis<T> result(all.begin(), all.begin() + first);
  std::copy(middle.begin(), middle.end(), std::back_inserter(result));
  std::copy(all.begin() + first + count, all.end(), std::back_inserter(result));
  return result;
}

}  // namespace headrace
