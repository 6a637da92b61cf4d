#include "ort/profiler.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ostream>
#include <utility>

#include "headrace/error.h"
#include "headrace/files.h"
#include "ort/providers.h"

namespace headrace::ort {
namespace {

/// ONNX Runtime's own limit.
constexpr std::size_t most_events = 1'000'000;

/// A time in milliseconds that no other profile of this process has in its name.
std::int64_t claim_stamp(std::chrono::system_clock::time_point time) {
  static std::mutex mutex;
  static std::int64_t last = 0;

  const auto wanted = std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch());
  const std::scoped_lock lock(mutex);
  last = std::max<std::int64_t>(last + 1, wanted.count());
  return last;
}

std::string name_file(const std::string& prefix, std::int64_t stamp) {
  return fmt::format("{}_{:%Y-%m-%d_%H-%M-%S}_{:03}.json", prefix,
                     fmt::gmtime(static_cast<std::time_t>(stamp / 1000)), stamp % 1000);
}

/// A viewer nests the events of one thread, so a call and its kernels need the same number.
std::size_t thread_number() {
  static std::atomic<std::size_t> count = 0;
  thread_local const std::size_t number = ++count;
  return number;
}

}  // namespace

Profiler::Profiler(const std::string& file_prefix)
    : file_name_(name_file(file_prefix, claim_stamp(wall_start_))),
      path_(std::filesystem::absolute(file_name_)) {}

Profiler::~Profiler() {
  try {
    end();
  } catch (const std::exception&) {
    // Nobody is left to tell.
    return;
  }
}

void Profiler::on_load() {
  is_recording_ = true;
  add({start_, Clock::now(), thread_number(), "session_initialization"});
}

void Profiler::on_kernel(const KernelEvent& event) {
  // The runtime's own kernels count only as a part of the call.
  if (!event.nodes.empty()) {
    add({event.start, event.end, thread_number(), event.nodes.front().name + "_kernel_time",
         std::string(event.operator_type), std::string(event.kernel)});
  }
}

void Profiler::on_call(Clock::time_point start, Clock::time_point end) {
  add({start, end, thread_number(), "model_run"});
}

std::uint64_t Profiler::start_time_ns() const {
  return std::chrono::nanoseconds(wall_start_.time_since_epoch()).count();
}

void Profiler::add(Event event) {
  const std::scoped_lock lock(mutex_);
  if (is_recording_ && events_.size() < most_events) {
    events_.push_back(std::move(event));
  }
}

std::string Profiler::end() {
  const std::scoped_lock lock(mutex_);
  if (!is_recording_) {
    return "";
  }

  save_text(path_, [&](std::ostream& file) { write_events(file); });
  is_recording_ = false;
  events_ = std::vector<Event>();
  return file_name_;
}

void Profiler::write_events(std::ostream& file) const {
  using Json = nlohmann::ordered_json;

  // The tools take only whole numbers. With both ends rounded, short kernels still add up.
  const auto microseconds = [&](Clock::time_point time) {
    return std::chrono::floor<std::chrono::microseconds>(time - start_).count();
  };

  const char* separator = "[\n";
  for (const Event& event : events_) {
    Json line = {{"cat", event.kernel.empty() ? "Session" : "Node"},
                 {"pid", 1},
                 {"tid", event.thread},
                 {"dur", microseconds(event.end) - microseconds(event.start)},
                 {"ts", microseconds(event.start)},
                 {"ph", "X"},
                 {"name", event.name},
                 {"args", Json::object()}};
    if (!event.kernel.empty()) {
      line["args"] = {
          {"op_name", event.operator_type}, {"provider", cpu_provider}, {"kernel", event.kernel}};
    }

    // A file's names need not be UTF-8.
    file << std::exchange(separator, ",\n")
         << line.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  file << "\n]\n";
}

}  // namespace headrace::ort
