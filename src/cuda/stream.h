#pragma once

#include "cuda/grid.h"
#include "cuda/status.h"
#include "runtime/device/device.h"

namespace headrace::cuda {

class GpuEvent final : public DeviceEvent {
 public:
  explicit GpuEvent(int ordinal);

  /// A failure shows when the event is waited for.
  void record_on(cudaStream_t stream) noexcept;

  bool wait_until(Deadline deadline) override;

  cudaEvent_t handle() const { return event_.get(); }

  void check_recording() const { check(recording_, "record an event"); }

 private:
  int ordinal_;
  Owned<cudaEvent_t, cudaEventDestroy> event_;
  cudaError_t recording_ = cudaSuccess;
};

/// One thread at a time may use it.
class GpuStream final : public DeviceStream {
 public:
  GpuStream(int ordinal, cublasLtHandle_t products);

  void issue(const Work& work) override;
  void record(DeviceEvent& event) override;
  void wait(const DeviceEvent& event) override;

  /// A launch cannot be taken back.
  void abandon() noexcept override {}

  /// The recording is a CUDA graph. What CUDA cannot make one of, or launch as one, is launched
  /// plainly from then on.
  void repeat(std::unique_ptr<Recording>& recording, const std::function<void()>& launch) override;

  void report_failure() override;

  void synchronize() const;

  // For kernels, while the stream's GPU is the current one.

  void launch(const GridFunction& function, std::int64_t item_count, int team_size = 1);
  void fill_with_zeros(void* start, std::size_t bytes) const;

  cudaStream_t handle() const { return stream_.get(); }

  cublasLtHandle_t products() const { return products_; }

  /// Made when it is first needed, since that takes milliseconds.
  cudnnHandle_t convolutions();

 private:
  int ordinal_;
  cublasLtHandle_t products_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<Fault*, cudaFreeHost> fault_;
  Owned<cudnnHandle_t, cudnnDestroy> convolutions_;
};

/// Host memory that every GPU can read and write at the same address.
Owned<std::byte*, cudaFreeHost> allocate_pinned(std::size_t bytes);

}  // namespace headrace::cuda
