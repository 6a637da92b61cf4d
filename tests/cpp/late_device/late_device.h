#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <random>

#include "lowering/emit/registries.h"

namespace headrace::testing {

/// A device that punishes every mistake in placement and ordering. The host crashes if it reads the
/// device's memory, and the device refuses the host's. Its streams run nothing until the host
/// waits, and then take turns in a seeded random order.
class LateDevice final : public Device {
 public:
  static constexpr std::string_view device_name = "late";

  explicit LateDevice(unsigned seed = 0) : random_(seed) {}

  std::string_view name() const override { return device_name; }

  const Device& host() const override;
  std::shared_ptr<void> allocate(std::size_t bytes, Place place) const override;
  void copy(Address destination, Address source, std::size_t bytes,
            DeviceStream* stream) const override;
  DeviceStreams make_streams(std::size_t count, int threads) const override;
  std::unique_ptr<DeviceEvent> make_event() const override;

  /// While it is stalled, not even a wait makes its streams run.
  void stall(bool is_stalled);

  /// How many copies have crossed between it and the host.
  std::size_t transfer_count() const { return transfer_count_; }

  /// Where the device itself finds what lies at one of its addresses.
  static std::byte* reveal(const std::byte* address);

  /// Queues `action`, or without a stream runs it now.
  static void launch(DeviceStream* stream, std::function<void()> action);

 private:
  class Stream;
  class Event;

  mutable std::mutex mutex_;
  mutable std::mt19937 random_;
  mutable std::vector<std::shared_ptr<Stream>> streams_;
  mutable std::exception_ptr failure_;
  mutable std::atomic<std::size_t> transfer_count_ = 0;
  bool is_stalled_ = false;
};

/// The built-in registries, with kernels for the device. It has most of the CPU's, but no pooling,
/// no recurrence, and only the first of the two kernels of an integer product.
const Registries& late_registries();

}  // namespace headrace::testing
