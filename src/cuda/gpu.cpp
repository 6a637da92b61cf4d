#include "cuda/gpu.h"

#include <map>

#include "base/memory_budget.h"

namespace headrace::cuda {
namespace {

/// The pool keeps this much for the outputs of later calls, and gives the rest back to the driver.
constexpr std::uint64_t kept_pool_bytes = std::uint64_t{256} << 20;

int count_gpus() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    fail<UnsupportedError>("no NVIDIA GPU can be used, as there is none or no driver for it: {}",
                           cudaGetErrorString(status));
  }
  return count;
}

/// Whoever was given the memory may have left work on it in the default stream.
void free_after_default_stream(int ordinal, void* start) noexcept {
  try {
    const CurrentGpu current(ordinal);
    check(cudaFreeAsync(start, cudaStreamLegacy), "free memory");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the driver has gone
  }
}

}  // namespace

const Device& find_gpu(int ordinal, const Device& host) {
  // Never destroyed: a model in a static variable may outlive them otherwise.
  static auto* const gpus = new std::map<int, Gpu>();
  static std::mutex mutex;

  if (const int count = count_gpus(); ordinal >= count) {
    fail<UnsupportedError>("there is no GPU {}, since the machine has {}", ordinal, count);
  }

  const std::scoped_lock lock(mutex);
  return gpus->try_emplace(ordinal, ordinal, host).first->second;
}

Gpu::Gpu(int ordinal, const Device& host) : host_(host), ordinal_(ordinal) {
  const CurrentGpu current(ordinal);

  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, ordinal};
  pool_ = create<decltype(pool_)>("make a memory pool", cudaMemPoolCreate, &properties);

  std::uint64_t threshold = kept_pool_bytes;
  check(cudaMemPoolSetAttribute(pool_.get(), cudaMemPoolAttrReleaseThreshold, &threshold),
        "set up a memory pool");

  products_ = create<decltype(products_)>("start", cublasLtCreate);
  allocating_stream_ = std::make_unique<GpuStream>(ordinal, products_.get());
  immediate_stream_ = std::make_unique<GpuStream>(ordinal, products_.get());
}

std::string Gpu::label() const {
  return fmt::format("{}:{}", device_name, ordinal_);
}

std::shared_ptr<void> Gpu::allocate(std::size_t bytes, Place place) const {
  if (place == Place::host) {
    return host().allocate(bytes, place);
  }

  // An empty tensor needs an address too.
  return MemoryBudget::charge(std::max<std::size_t>(bytes, 1), [&](std::size_t charged) {
    const CurrentGpu current(ordinal_);
    return place == Place::device ? allocate_from_pool(charged)
                                  : std::shared_ptr<void>(allocate_pinned(charged));
  });
}

std::shared_ptr<void> Gpu::allocate_from_pool(std::size_t bytes) const {
  void* start = nullptr;
  check(cudaMallocFromPoolAsync(&start, bytes, pool_.get(), allocating_stream_->handle()),
        "allocate memory");

  std::shared_ptr<void> memory(
      start, [ordinal = ordinal_](void* freed) { free_after_default_stream(ordinal, freed); });

  // From here on, any stream may use it.
  allocating_stream_->synchronize();
  return memory;
}

void Gpu::copy(Address destination, Address source, std::size_t bytes, DeviceStream* stream) const {
  if (bytes == 0) {
    return;
  }

  // On the default stream, it follows whatever other libraries do to the memory there.
  const CurrentGpu current(ordinal_);
  cudaStream_t handle =
      stream == nullptr ? cudaStreamLegacy : static_cast<GpuStream*>(stream)->handle();

  check(cudaMemcpyAsync(destination.pointer, source.pointer, bytes, cudaMemcpyDefault, handle),
        "copy memory");
  if (stream == nullptr) {
    check(cudaStreamSynchronize(handle), "copy memory");
  }
}

DeviceStreams Gpu::make_streams(std::size_t count, int /*threads*/) const {
  DeviceStreams streams(count);
  std::ranges::generate(streams,
                        [&] { return std::make_shared<GpuStream>(ordinal_, products_.get()); });
  return streams;
}

std::unique_ptr<DeviceEvent> Gpu::make_event() const {
  return std::make_unique<GpuEvent>(ordinal_);
}

std::unique_ptr<DeviceEvent> Gpu::mark_foreign_work(void* handle) const {
  const CurrentGpu current(ordinal_);

  auto event = std::make_unique<GpuEvent>(ordinal_);
  event->record_on(handle == nullptr ? cudaStreamLegacy : static_cast<cudaStream_t>(handle));
  event->check_recording();
  return event;
}

void Gpu::run_now(const std::function<void(GpuStream&)>& launch) const {
  const std::scoped_lock lock(immediate_mutex_);
  const CurrentGpu current(ordinal_);

  try {
    launch(*immediate_stream_);
  } catch (...) {
    // Its memory is about to be freed.
    static_cast<void>(cudaStreamSynchronize(immediate_stream_->handle()));
    throw;
  }

  immediate_stream_->synchronize();
  immediate_stream_->report_failure();
}

}  // namespace headrace::cuda
