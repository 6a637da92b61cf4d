#pragma once

#include <cublasLt.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <exception>
#include <memory>
#include <optional>
#include <string_view>

namespace headrace::cuda {

// Each throws unless the status is success: `OutOfMemory` if it says so, and else `Error`.

void check(cudaError_t status, std::string_view action);
void check(cublasStatus_t status, std::string_view action);
void check(cudnnStatus_t status, std::string_view action);

/// Makes a GPU the thread's current one, and then gives the thread back the context that it had, or
/// none. Nearly every call of CUDA's needs one of these around it: on a thread without a context,
/// it would make one on GPU 0, which takes hundreds of megabytes there.
class CurrentGpu {
 public:
  explicit CurrentGpu(int ordinal);
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

  /// The GPU of the thread's innermost one.
  static std::optional<int> ordinal();

 private:
  CUcontext outer_context_ = nullptr;
  std::optional<int> outer_ordinal_;
};

/// Destroys a handle on the GPU that was current when it was made. A failure is dropped: it is only
/// ever the sticky error that some call has reported already, or that the process is ending.
template <auto destroy>
struct Destroy {
  std::optional<int> gpu = CurrentGpu::ordinal();

  template <class T>
  void operator()(T* handle) const noexcept {
    try {
      std::optional<CurrentGpu> current;
      if (gpu) {
        current.emplace(*gpu);
      }
      static_cast<void>(destroy(handle));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): as above
    }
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

}  // namespace headrace::cuda
