#pragma once

#include <algorithm>

#include "base/range.h"
#include "primitives/window.h"

namespace headrace {

/// The taps of an output position that lie from `first` up to `end` along the input.
inline Range taps_between(const WindowAxis& axis, std::int64_t position, std::int64_t first,
                          std::int64_t end) {
  // Only a position at an edge pays for a division.
  const std::int64_t start = axis.locate(position, 0);
  const std::int64_t skipped = start >= first ? 0 : divide_up(first - start, axis.dilation);
  const std::int64_t reached =
      start + axis.reach() < end ? axis.taps
                                 : divide_up(std::max<std::int64_t>(end - start, 0), axis.dilation);
  return {skipped, std::max<std::int64_t>(reached - skipped, 0)};
}

inline Range taps_inside(const WindowAxis& axis, std::int64_t position) {
  return taps_between(axis, position, 0, axis.input);
}

}  // namespace headrace
