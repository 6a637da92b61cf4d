#include "runtime/streams/segment_runner.h"

#include <algorithm>

namespace headrace {

void SegmentRunner::issue_all() noexcept {
  failure_.guard([&] {
    for (std::size_t index = 0; index < plan_.segments().size(); ++index) {
      call_.interruption->check();

      if (DeviceStream* stream = lanes_.stream(plan_.segments()[index].lane)) {
        stream->issue({&run_segment, this, index});
      } else {
        run_segment(this, index);
      }
    }
  });
}

void SegmentRunner::run_segment(void* context, std::size_t index) noexcept {
  auto& self = *static_cast<SegmentRunner*>(context);
  const Segment& segment = self.plan_.segments()[index];
  DeviceStream* stream = self.lanes_.stream(segment.lane);
  const StopSource::Scope watching(self.call_.interruption);

  self.failure_.guard([&] {
    if (self.recordings_ != nullptr && stream != nullptr) {
      self.replay(segment, *stream);
    } else {
      self.frame_.run(segment.steps, self.call_, segment.lane, stream);
    }
  });
}

/// Events, and whatever else has an effect or a release, stay between the recordings.
void SegmentRunner::replay(const Segment& segment, DeviceStream& stream) {
  const StageProgram& stage = plan_.program().stage(Stage::run);
  const auto must_run = [&](const Step& step) { return stage.details[step.index].is_required; };

  for (std::span<const Step> rest = segment.steps; !rest.empty();) {
    const std::size_t launch_count = std::ranges::find_if(rest, must_run) - rest.begin();
    const std::span<const Step> steps = rest.first(std::max<std::size_t>(launch_count, 1));
    rest = rest.subspan(steps.size());

    const auto run = [&] { frame_.run(steps, call_, segment.lane, &stream); };
    if (launch_count > 1) {
      stream.repeat((*recordings_)[steps.front().index], std::ref(run));
    } else {
      run();
    }
  }
}

}  // namespace headrace
