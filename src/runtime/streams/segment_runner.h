#pragma once

#include "runtime/device/first_failure.h"
#include "runtime/streams/lanes.h"
#include "runtime/streams/replays.h"

namespace headrace {

/// What the segments of one call share, whichever threads run them.
class SegmentRunner {
 public:
  /// With `recordings`, the device's launches go through them.
  SegmentRunner(Frame& frame, const Lanes& lanes, const ShapePlan& plan, const Call& call,
                Replays::Recordings* recordings)
      : frame_(frame),
        lanes_(lanes),
        plan_(plan),
        call_(call),
        recordings_(recordings),
        failure_(*call.interruption) {}

  /// When it returns, either all work is done or the call is stopped.
  void issue_all() noexcept;

  /// Only once no segment is running.
  [[noreturn]] void throw_failure() const { failure_.rethrow(); }

 private:
  static void run_segment(void* context, std::size_t index) noexcept;

  void replay(const Segment& segment, DeviceStream& stream);

  Frame& frame_;
  const Lanes& lanes_;
  const ShapePlan& plan_;
  const Call& call_;
  Replays::Recordings* recordings_;
  FirstFailure failure_;
};

}  // namespace headrace
