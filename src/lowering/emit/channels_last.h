#pragma once

#include <span>

#include "lowering/emit/emitter.h"

// Convolutions and pools work on NHWC tensors, of any rank, whose channels lie side by side. To the
// graph such a tensor still has the shape [batch, channels, spatial...], with other strides, so no
// operator needs to know. Those that usually stand between convolutions keep the order that they
// find, and the others get a copy, as they would of any view.

namespace headrace {

inline constexpr std::size_t channel_axis = 1;

/// How to store a result of that shape: as NHWC if the largest of the inputs is, and else dense.
Handle<Layout> layout_like(Emitter& emit, Handle<Layout> shape,
                           std::span<const TensorHandle> inputs);

/// Dense NHWC, with its axes in the order of `shape`.
Layout stored_as_nhwc(const Layout& shape);

/// Whether a result of `layout_like` is NHWC.
inline bool is_stored_as_nhwc(const Layout& layout) {
  return !layout.is_dense();
}

/// A view with the channels as its last axis.
Layout channels_last(const Layout& layout);

/// The same for a tensor, which is copied unless that axis has stride 1.
TensorHandle as_nhwc(Emitter& emit, const TensorHandle& tensor);

/// The same for an operand with any strides that broadcasts to the result of those weights.
TensorHandle as_nhwc_operand(Emitter& emit, const TensorHandle& operand, Handle<Layout> weights);

/// Launches a kernel that writes dense NHWC, and returns that as a tensor of that shape.
TensorHandle launch_into_nhwc(Emitter& emit, const TensorKernel& kernel, ValueId parameters,
                              const std::vector<TensorHandle>& inputs, Handle<Layout> shape);

}  // namespace headrace
