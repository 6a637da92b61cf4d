// The methods of `Tensor` that know devices by name.

#include "api/devices/builtins.h"
#include "base/elements.h"
#include "runtime/device/device_tensors.h"

namespace headrace {
namespace {

const Device* find_other_than_host(const Tensor& tensor, std::string_view name) {
  if (!tensor.is_array()) {
    fail<InputError>("only an array can be given a device");
  }

  const Device& device = find_device(name);
  return device.is_host() ? nullptr : &device;
}

}  // namespace

std::string Tensor::device() const {
  return is_on_host() ? "cpu" : device_->label();
}

Tensor Tensor::located_on(std::string_view device) const {
  return on_device(find_other_than_host(*this, device), *this);
}

Tensor Tensor::to(std::string_view device) const {
  const Device* target = find_other_than_host(*this, device);
  if (target == device_) {
    return *this;
  }
  if (target == nullptr) {
    return to_host(*this);
  }

  Tensor result = empty_on(*target, dtype_, shape_);
  upload(to_host(*this), result);
  return result;
}

}  // namespace headrace
