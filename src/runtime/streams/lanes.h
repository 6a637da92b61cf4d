#pragma once

#include <array>
#include <string>

#include "runtime/program/call.h"
#include "runtime/program/lifetime.h"

namespace headrace {

/// The lane of logical stream 0.
inline std::size_t first_stream_lane(const Device& device) {
  return device.is_host() ? 0 : 1;
}

/// One executor's streams and events, and which physical stream each lane has in this call.
class Lanes {
 public:
  struct Setup {
    const Device* device = nullptr;
    std::size_t stream_count = 1;
    std::size_t event_count = 0;
    std::size_t threads = 1;
  };

  Lanes() = default;
  explicit Lanes(const Setup& setup);
  Lanes& operator=(Lanes&&) = default;

  /// Gives the first logical streams the caller's physical ones, and the rest the executor's own.
  void map(std::span<const std::shared_ptr<DeviceStream>> given);

  /// Such as "logical 0 -> the caller's stream 0, logical 1 -> the model's stream 1".
  std::string describe() const;

  /// Null for the host's lane when the device is another.
  DeviceStream* stream(std::size_t lane) const { return streams_[lane]; }

  DeviceEvent& event(std::size_t index) const { return *events_[index]; }

  /// Throws the error of a kernel that has failed on the device since it was launched.
  void report_failures() const;

  /// Gives up the call's work. A device may go on with some, in memory that the executor owns.
  void abandon() noexcept;

  /// Waits until the work that was given up has ended.
  void settle(Interruption& interruption);

 private:
  std::size_t first_lane_ = 0;
  std::size_t given_count_ = 0;
  DeviceStreams own_streams_;
  std::array<DeviceStream*, max_lanes> streams_{};
  std::vector<std::unique_ptr<DeviceEvent>> events_;

  /// Per lane but the first, the end of the work that was given up.
  std::vector<std::unique_ptr<DeviceEvent>> abandoned_ends_;
};

}  // namespace headrace
