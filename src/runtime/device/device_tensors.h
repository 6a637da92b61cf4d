#pragma once

#include "headrace/tensor.h"
#include "runtime/device/device.h"

// Tensors in the memory of a device other than the host. Each copy is done when it returns.

namespace headrace {

Tensor empty_on(const Device& device, DataType dtype, const Shape& shape);

/// The tensor itself if it is on the host, and else a contiguous copy there.
Tensor to_host(const Tensor& tensor);

/// `source` is on the host. `target` has its type and shape, and is contiguous and on a device.
void upload(const Tensor& source, const Tensor& target);

}  // namespace headrace
