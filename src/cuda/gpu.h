#pragma once

#include <mutex>

#include "cuda/device.h"
#include "cuda/stream.h"

namespace headrace::cuda {

/// One for each GPU, for the life of the process.
class Gpu final : public Device {
 public:
  Gpu(int ordinal, const Device& host);

  std::string_view name() const override { return device_name; }

  std::string label() const override;

  const Device& host() const override { return host_; }

  std::shared_ptr<void> allocate(std::size_t bytes, Place place) const override;
  void copy(Address destination, Address source, std::size_t bytes,
            DeviceStream* stream) const override;

  DeviceStreams make_streams(std::size_t count, int threads) const override;
  std::unique_ptr<DeviceEvent> make_event() const override;
  std::unique_ptr<DeviceEvent> mark_foreign_work(void* handle) const override;

  /// For the stages before run: gives `launch` a stream, and waits for what it queues.
  void run_now(const std::function<void(GpuStream&)>& launch) const;

 private:
  std::shared_ptr<void> allocate_from_pool(std::size_t bytes) const;

  const Device& host_;
  int ordinal_;
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  Owned<cublasLtHandle_t, cublasLtDestroy> products_;

  /// It has no other work, so an allocation never waits for a kernel.
  std::unique_ptr<GpuStream> allocating_stream_;

  mutable std::mutex immediate_mutex_;
  std::unique_ptr<GpuStream> immediate_stream_;
};

}  // namespace headrace::cuda
