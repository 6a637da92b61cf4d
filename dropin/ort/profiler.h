#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <ostream>
#include <string>
#include <vector>

#include "headrace/observer.h"

namespace headrace::ort {

/// Writes a session's calls as ONNX Runtime's profile: a list of events in the Trace Event Format,
/// with the names and categories that its tools look for. Every method is safe from many threads.
class Profiler final : public Observer {
 public:
  using Clock = KernelEvent::Clock;

  /// Starts the clock. The file is named after the prefix and the time.
  explicit Profiler(const std::string& file_prefix);

  /// Ends the profile, if nobody has.
  ~Profiler() override;

  /// The session has been made, which took all the time so far.
  void on_load();

  void on_kernel(const KernelEvent& event) override;
  void on_call(Clock::time_point start, Clock::time_point end) override;

  bool is_recording() const { return is_recording_; }

  /// Since 1970. The times in the file count from here.
  std::uint64_t start_time_ns() const;

  /// Writes the file and returns its name, which is empty if it has been written before. Throws
  /// `Error` if that fails, and keeps the events for another try.
  std::string end();

 private:
  struct Event {
    Clock::time_point start;
    Clock::time_point end;
    std::size_t thread = 0;
    std::string name;

    /// These are empty for an event of the session as a whole.
    std::string operator_type{};
    std::string kernel{};
  };

  void add(Event event);
  void write_events(std::ostream& file) const;

  Clock::time_point start_ = Clock::now();
  std::chrono::system_clock::time_point wall_start_ = std::chrono::system_clock::now();
  std::string file_name_;

  /// Absolute, since the program may move to another folder.
  std::filesystem::path path_;

  std::atomic<bool> is_recording_ = false;
  std::mutex mutex_;
  std::vector<Event> events_;
};

}  // namespace headrace::ort
