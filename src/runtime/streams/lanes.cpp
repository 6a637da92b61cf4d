#include "runtime/streams/lanes.h"

#include <algorithm>

#include "base/errors.h"

namespace headrace {

Lanes::Lanes(const Setup& setup)
    : first_lane_(first_stream_lane(*setup.device)),
      own_streams_(setup.device->make_streams(setup.stream_count, static_cast<int>(setup.threads))),
      events_(setup.event_count),
      abandoned_ends_(first_lane_ + setup.stream_count - 1) {
  for (auto* events : {&events_, &abandoned_ends_}) {
    std::ranges::generate(*events, [&] { return setup.device->make_event(); });
  }
}

void Lanes::map(std::span<const std::shared_ptr<DeviceStream>> given) {
  given_count_ = given.size();
  for (std::size_t index = 0; index < own_streams_.size(); ++index) {
    streams_[first_lane_ + index] =
        (index < given.size() ? given[index] : own_streams_[index]).get();
  }
}

std::string Lanes::describe() const {
  std::string text;
  for (std::size_t index = 0; index < own_streams_.size(); ++index) {
    text += fmt::format("{0}logical {1} -> the {2} stream {1}", index == 0 ? "" : ", ", index,
                        index < given_count_ ? "caller's" : "model's");
  }
  return text;
}

void Lanes::report_failures() const {
  for (const std::shared_ptr<DeviceStream>& stream : own_streams_) {
    stream->report_failure();
  }
}

void Lanes::abandon() noexcept {
  for (std::size_t index = 0; index < abandoned_ends_.size(); ++index) {
    DeviceStream& stream = *streams_[index + 1];
    stream.abandon();
    stream.record(*abandoned_ends_[index]);
  }
}

void Lanes::settle(Interruption& interruption) {
  // The call that this work was for has ended, with an error of its own.
  const auto ignoring_errors = [](const auto& action) {
    try {
      action();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  };

  for (const std::unique_ptr<DeviceEvent>& end : abandoned_ends_) {
    ignoring_errors([&] { interruption.wait(*end); });
  }
  for (const std::shared_ptr<DeviceStream>& stream : own_streams_) {
    ignoring_errors([&] { stream->report_failure(); });
  }
}

}  // namespace headrace
