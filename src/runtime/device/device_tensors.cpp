#include "runtime/device/device_tensors.h"

#include "base/elements.h"
#include "base/memory.h"

namespace headrace {

Tensor empty_on(const Device& device, DataType dtype, const Shape& shape) {
  const Layout layout = Layout::dense(dtype, shape);
  const std::shared_ptr<void> memory = device.allocate(layout.byte_count(), Place::device);
  return on_device(&device, {dtype, shape, layout.strides, memory.get(), memory});
}

Tensor to_host(const Tensor& tensor) {
  if (tensor.is_on_host()) {
    return tensor;
  }

  // The gaps of a strided tensor cross too, since a device copies only whole ranges.
  const Range reach = reach_of(tensor);
  const std::shared_ptr<void> memory = allocate_heap(reach.count);
  auto* start = static_cast<std::byte*>(memory.get());

  device_of(tensor)->copy({start, Place::host},
                          {static_cast<std::byte*>(tensor.data()) + reach.first, Place::device},
                          reach.count, nullptr);

  const Tensor copy(tensor.dtype(), tensor.shape(), tensor.strides(), start - reach.first, memory);
  return copy.is_contiguous() ? copy : deep_copy(copy);
}

void upload(const Tensor& source, const Tensor& target) {
  const Tensor dense = source.is_contiguous() ? source : deep_copy(source);
  device_of(target)->copy({target.data(), Place::device}, {dense.data(), Place::host},
                          reach_of(dense).count, nullptr);
}

}  // namespace headrace
