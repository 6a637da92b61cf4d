#pragma once

#include <filesystem>
#include <iosfwd>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "headrace/observer.h"

namespace headrace {

/// Keeps the first events of some calls, for a viewer of the Trace Event Format. A stream is a
/// group of rows there, with a row for each worker that ran its kernels.
class Timeline {
 public:
  using TimePoint = KernelEvent::Clock::time_point;

  /// `name` is the event's in the viewer.
  void add_kernel(const KernelEvent& event, std::string name);

  /// From the thread that made the call.
  void add_call(TimePoint start, TimePoint end);

  /// Throws `Error` if the file cannot be written.
  void save(const std::filesystem::path& path) const;

 private:
  struct Span {
    /// Group 0 holds the calls, and the streams follow.
    std::size_t group = 0;
    std::size_t worker = 0;
    TimePoint start;
    TimePoint end;

    std::string name;
    std::string operator_type{};
    std::string kernel{};
    std::string details{};
  };

  void write_events(std::ostream& file) const;

  std::vector<Span> spans_;
  std::map<std::thread::id, std::size_t> callers_;
};

}  // namespace headrace
