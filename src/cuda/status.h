#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <memory>
#include <string_view>

namespace headrace::cuda {

// Each throws unless the status is success: `OutOfMemory` if it says so, and else `Error`.

void check(cudaError_t status, std::string_view action);
void check(cublasStatus_t status, std::string_view action);
void check(cudnnStatus_t status, std::string_view action);

/// Its status is dropped: it is only ever the sticky error that some call has reported already, or
/// that the process is ending.
template <auto destroy>
struct Destroy {
  template <class T>
  void operator()(T* handle) const {
    static_cast<void>(destroy(handle));
  }
};

template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

/// Calls a function that gives a new handle through its first argument.
template <class Owner, class Create, class... Arguments>
Owner create(std::string_view action, const Create& function, const Arguments&... arguments) {
  typename Owner::pointer handle = nullptr;
  check(function(&handle, arguments...), action);
  return Owner(handle);
}

/// Makes a GPU the thread's current one, and then gives the thread back the one that it had.
class CurrentGpu {
 public:
  explicit CurrentGpu(int ordinal);
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

 private:
  int ordinal_;
  int outer_ = 0;
};

}  // namespace headrace::cuda
