#pragma once

#include <map>
#include <string>

#include "base/errors.h"
#include "lowering/emit/halo.h"
#include "lowering/emit/tensor_kernel.h"

namespace headrace {

class MissingKernel : public UnsupportedError {
 public:
  using UnsupportedError::UnsupportedError;
};

/// Each device's kernels for the primitives.
class KernelRegistry {
 public:
  /// `Class` has the two phases that `primitives/primitive.h` describes.
  template <class Class, class Parameters>
  void add(std::string_view device, const Primitive<Parameters>& primitive) {
    TensorKernel kernel = make_tensor_kernel<Class, Parameters>(primitive.name);
    kernel.cost = primitive.cost;
    if constexpr (requires { &Class::rows_computed; }) {
      kernel.halo = &halo_of<Parameters, Class>;
    }
    kernels_[Key(device, primitive.name)] = kernel;
  }

  /// Throws `MissingKernel` if there is none.
  template <class Parameters>
  const TensorKernel& find(std::string_view device, const Primitive<Parameters>& primitive) const {
    const auto found = kernels_.find(Key(device, primitive.name));
    if (found == kernels_.end()) {
      fail<MissingKernel>("the device '{}' has no {} kernel", device, primitive.name);
    }
    return found->second;
  }

 private:
  using Key = std::pair<std::string, std::string>;

  std::map<Key, TensorKernel> kernels_;
};

}  // namespace headrace
