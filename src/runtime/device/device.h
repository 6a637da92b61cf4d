#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

using Deadline = std::chrono::steady_clock::time_point;

/// Which memory a buffer lies in. When the device is the host itself, all buffers are `host`.
enum class Place : std::uint8_t {
  host,

  /// Host memory of the executor's own, which a device's stream may copy from and to at any time.
  /// So a call can give up on a stream and return, and the stream touches nothing of the caller's.
  staging,

  device,
};

inline constexpr std::size_t place_count = 3;

constexpr std::size_t index_of(Place place) {
  return static_cast<std::size_t>(place);
}

struct Address {
  void* pointer = nullptr;
  Place place = Place::host;
};

/// Host code that launches kernels on a stream.
struct Work {
  void (*run)(void* context, std::size_t argument) noexcept = nullptr;
  void* context = nullptr;
  std::size_t argument = 0;
};

/// A point in a stream's work. Each `record` moves it, and before the first it counts as reached.
class DeviceEvent {
 public:
  virtual ~DeviceEvent() = default;

  /// Blocks the calling thread. Returns whether the point was reached, and throws if the stream
  /// has failed on its own.
  virtual bool wait_until(Deadline deadline) = 0;
};

/// Launches that a device has kept, with their arguments, to make them again at less cost.
class Recording {
 public:
  virtual ~Recording() = default;
};

/// Does what it is given in order, and side by side with other streams. No method but `abandon`
/// waits for the work.
class DeviceStream {
 public:
  virtual ~DeviceStream() = default;

  /// A device whose launches return at once calls `work` now. The host calls it when its turn
  /// comes, since its launches do the computing themselves.
  virtual void issue(const Work& work) = 0;

  virtual void record(DeviceEvent& event) = 0;

  /// Holds back later work until the point that the event marks now.
  virtual void wait(const DeviceEvent& event) = 0;

  /// Drops what it can of the work that has not begun. Once it returns, no `Work` that was issued
  /// is running or will run, though a device may still be busy with what those launched.
  virtual void abandon() noexcept = 0;

  /// Has the effect of `launch`, which only launches kernels on this stream, and does so alike each
  /// time that it comes with this `recording`.
  virtual void repeat(std::unique_ptr<Recording>& /*recording*/,
                      const std::function<void()>& launch) {
    launch();
  }

  /// Throws, once, the error of a kernel that has refused its data since it was launched.
  virtual void report_failure() {}

  /// For such an error: how to name the node whose kernels are being launched. It may be null.
  const std::string* node_description = nullptr;
};

using DeviceStreams = std::vector<std::shared_ptr<DeviceStream>>;

/// All that the runtime knows of the hardware. A device's kernels come through the kernel registry.
class Device {
 public:
  virtual ~Device() = default;

  /// Of its kind, such as "cuda". Kernels are registered under this.
  virtual std::string_view name() const = 0;

  /// Of this one, such as "cuda:0".
  virtual std::string label() const { return std::string(name()); }

  /// The device that shape arithmetic runs on, and whatever this one has no kernel for.
  virtual const Device& host() const = 0;

  bool is_host() const { return &host() == this; }

  /// Whether it multiplies matrices of bytes faster than those of floats.
  virtual bool has_fast_integer_products() const { return false; }

  /// Long-lived memory aligned to `buffer_alignment`: weights, tables and arenas.
  virtual std::shared_ptr<void> allocate(std::size_t bytes, Place place) const = 0;

  /// Without a stream, the copy is done when this returns.
  virtual void copy(Address destination, Address source, std::size_t bytes,
                    DeviceStream* stream) const = 0;

  /// The streams of one call, which together use at most `threads` threads of the host. The host's
  /// first stream is the calling thread itself, and takes only `issue`.
  virtual DeviceStreams make_streams(std::size_t count, int threads) const = 0;

  virtual std::unique_ptr<DeviceEvent> make_event() const = 0;

  /// The end of the work that other libraries have queued so far on a stream of the device's own
  /// API. Null stands for its default stream.
  virtual std::unique_ptr<DeviceEvent> mark_foreign_work(void* /*handle*/) const {
    return make_event();
  }
};

}  // namespace headrace
