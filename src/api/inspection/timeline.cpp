#include "api/inspection/timeline.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ostream>

#include "base/errors.h"
#include "headrace/files.h"

namespace headrace {
namespace {

using OrderedJson = nlohmann::ordered_json;

/// Some 50 MB, in memory and as a file, which a viewer still opens at once.
constexpr std::size_t most_spans = 200'000;

OrderedJson label(std::string_view kind, std::size_t process, std::size_t thread,
                  const std::string& name) {
  return {
      {"ph", "M"}, {"name", kind}, {"pid", process}, {"tid", thread}, {"args", {{"name", name}}}};
}

double microseconds(KernelEvent::Clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

}  // namespace

void Timeline::add_kernel(const KernelEvent& event, std::string name) {
  if (spans_.size() < most_spans) {
    spans_.push_back({event.stream + 1, event.worker, event.start, event.end, std::move(name),
                      std::string(event.operator_type), std::string(event.kernel),
                      std::string(event.details)});
  }
}

void Timeline::add_call(TimePoint start, TimePoint end) {
  if (spans_.size() < most_spans) {
    const auto caller = callers_.emplace(std::this_thread::get_id(), callers_.size()).first;
    spans_.push_back({0, caller->second, start, end, "call"});
  }
}

void Timeline::save(const std::filesystem::path& path) const {
  save_text(path, [&](std::ostream& file) { write_events(file); });
}

void Timeline::write_events(std::ostream& file) const {
  file << R"({"displayTimeUnit": "ns", "traceEvents": [)";

  const char* separator = "\n";
  const auto write = [&](const OrderedJson& event) {
    // A file's names need not be UTF-8.
    file << std::exchange(separator, ",\n")
         << event.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
  };

  const TimePoint origin =
      spans_.empty() ? TimePoint() : std::ranges::min_element(spans_, {}, &Span::start)->start;

  // The format has processes and threads. No two threads may share a number, and none is 0.
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> rows;

  for (const Span& span : spans_) {
    const bool is_call = span.group == 0;
    const std::size_t process = span.group + 1;
    const auto [row, is_new] = rows.emplace(std::pair(span.group, span.worker), 100 + rows.size());

    if (is_new) {
      write(label("process_name", process, row->second,
                  is_call ? "calls" : fmt::format("stream {}", span.group - 1)));
      write(label("thread_name", process, row->second,
                  fmt::format("{} {}", is_call ? "caller" : "worker", span.worker)));
    }

    OrderedJson event = {{"ph", "X"},
                         {"name", span.name},
                         {"pid", process},
                         {"tid", row->second},
                         {"ts", microseconds(span.start - origin)},
                         {"dur", microseconds(span.end - span.start)}};
    if (!is_call) {
      event["cat"] = span.operator_type;
      event["args"] = {{"kernel", span.kernel}, {"details", span.details}};
    }
    write(event);
  }

  file << "\n]}\n";
}

}  // namespace headrace
