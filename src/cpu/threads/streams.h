#pragma once

#include "runtime/device/device.h"

// A stream of the CPU is a queue. While its next work can run, it is a detached task of the thread
// pool. While it waits for an event, it holds no thread.

namespace headrace::cpu {

/// A stream whose work goes on whether or not anything waits for it, and outlives its handle.
std::shared_ptr<DeviceStream> make_queue();

/// See `Device::make_streams`. The work of these may wait until the caller waits for it.
DeviceStreams make_call_streams(std::size_t count, int threads);

std::unique_ptr<DeviceEvent> make_event();

}  // namespace headrace::cpu
