#pragma once

#include <vector>

#include "headrace/tensor.h"

// Cuts and joins dynamic tensors on the host. Axes count from the end when negative.

namespace headrace {

/// A view of `count` indices along an axis, which must be in range.
Tensor part_of(const Tensor& tensor, std::size_t axis, std::int64_t first, std::int64_t count);

/// A view without an axis of size 1.
Tensor without_axis(const Tensor& tensor, std::size_t axis);

/// These two throw `InputError` if there are no pieces, or if their other sizes differ.
Tensor concatenate(const std::vector<Tensor>& pieces, std::int64_t axis);
Tensor stack(std::vector<Tensor> pieces, std::int64_t axis);

}  // namespace headrace
