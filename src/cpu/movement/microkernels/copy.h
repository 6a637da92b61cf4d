#pragma once

#include <cstddef>

#include "cpu/tiles/tile.h"

namespace headrace::cpu::simd {

/// Like `copy_routine`, for a result too large to stay in the caches. A transpose then writes
/// around them, which saves reading each line before it is overwritten. Its tiles should be wide,
/// since the lines at their sides are written in the ordinary way.
CopyRoutine streaming_copy_routine(std::size_t element_bytes);

}  // namespace headrace::cpu::simd
