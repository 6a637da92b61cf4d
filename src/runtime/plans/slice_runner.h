#pragma once

#include <memory>
#include <vector>

#include "runtime/program/frame.h"

namespace headrace {

/// One executor's frames for a region's body: one for each slot of the widest window so far.
struct SliceFrames {
  std::vector<std::unique_ptr<Frame>> slots;
};

/// Takes each slice through the whole body, on one thread unless some are spare.
///
/// Inputs: the `SlicePlan`, the buffers of the inputs that are cut, then what else the body reads
/// of the run stage. Outputs: `SliceFrames`, the window's arenas, then the region's outputs.
extern const Kernel slices_kernel;

inline constexpr std::size_t slices_first_input = 1;
inline constexpr std::size_t slices_workspace = 1;
inline constexpr std::size_t slices_first_output = 2;

}  // namespace headrace
