#pragma once

#include "base/layout.h"
#include "base/range.h"
#include "runtime/device/device.h"

namespace headrace {

/// The device that the process itself runs on. It also does the work that belongs to no model: a
/// user's streams, the slices of a call, and copies of views.
class Host : public Device {
 public:
  using Task = void (*)(const void* context, std::int64_t index, int slot);
  using RangeTask = void (*)(const void* context, Range items, int slot);
  using Copy = std::function<void(const std::byte* source, std::byte* destination)>;

  const Device& host() const final { return *this; }

  /// A stream whose work goes on whether or not anything waits for it, and outlives its handle.
  virtual std::shared_ptr<DeviceStream> make_queue() const = 0;

  /// Throws `Error` if such a stream would have no thread to run on, and none can be started.
  virtual void require_worker() const = 0;

  /// Calls `task` for each index below `count`, on up to that many threads. `slot` is below
  /// `threads`, and no two of the calls have the same one at once.
  virtual void parallel_for(std::int64_t count, int threads, Task task,
                            const void* context) const = 0;

  /// The same for ranges that cover items of equal cost, on only as many threads as pay.
  virtual void share(std::int64_t items, double cycles_per_item, int threads, RangeTask task,
                     const void* context) const = 0;

  /// Runs `action`, all of whose parallel work, however it nests, shares that many threads.
  virtual void run_as_team(int threads, const std::function<void()>& action) const = 0;

  /// A copy of elements of any size into row-major order. The addresses need no alignment.
  virtual Copy prepare_copy(const Shape& shape, const Strides& byte_strides,
                            std::int64_t element_bytes, int threads) const = 0;
};

}  // namespace headrace
