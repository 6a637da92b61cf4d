#include "headrace/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "api/inspection/timeline.h"
#include "headrace/text.h"

namespace headrace {
namespace {

using Entry = Profile::Entry;

double to_seconds(KernelEvent::Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

std::vector<Entry> slowest_first(std::vector<Entry> entries) {
  std::ranges::stable_sort(entries, std::greater(), &Entry::seconds);
  return entries;
}

std::vector<Entry> sum_by_operator(const std::vector<Entry>& nodes) {
  std::vector<Entry> sums;
  for (const Entry& node : nodes) {
    auto sum = std::ranges::find(sums, node.operator_type, &Entry::name);
    if (sum == sums.end()) {
      sum = sums.insert(sum, {node.operator_type, node.operator_type});
    }

    sum->nodes.append_range(node.nodes);
    sum->launches += node.launches;
    sum->seconds += node.seconds;
    sum->flops += node.flops;
    sum->bytes += node.bytes;
  }
  return slowest_first(std::move(sums));
}

/// The figures come first in a row, and its names after them.
constexpr std::size_t figure_columns = 5;

/// Each figure is per call.
TableRow row_of(const Entry& entry, double calls, double total_seconds) {
  const auto rate = [](double per_second) {
    return per_second > 0 ? fmt::format("{:.1f}", per_second / 1e9) : "-";
  };
  return {format_seconds(entry.seconds / calls),
          fmt::format("{:.1f}%", 100 * entry.seconds / total_seconds),
          rate(entry.flops_per_second()),
          rate(entry.bytes_per_second()),
          fmt::format("{:.6g}", static_cast<double>(entry.launches) / calls),
          entry.operator_type};
}

}  // namespace

struct Profile::Records {
  std::mutex mutex;

  /// By name and operator.
  std::map<std::pair<std::string, std::string>, Entry> nodes;
  std::size_t calls = 0;
  double seconds = 0;
  Timeline timeline;
};

Profile::Profile() : records_(std::make_unique<Records>()) {}

Profile::~Profile() = default;

void Profile::on_kernel(const KernelEvent& event) {
  const bool has_node = !event.nodes.empty();
  const std::string name = has_node ? event.nodes.front().name : fmt::format("({})", event.kernel);
  const std::string type = has_node ? std::string(event.operator_type) : name;

  const std::scoped_lock lock(records_->mutex);
  const auto [place, is_new] = records_->nodes.try_emplace({name, type}, Entry{name, type});
  Entry& entry = place->second;
  if (is_new) {
    std::ranges::transform(event.nodes, std::back_inserter(entry.nodes), &NodeName::name);
  }

  ++entry.launches;
  entry.seconds += to_seconds(event.own_time);
  entry.flops += event.flops;
  entry.bytes += event.bytes;
  records_->timeline.add_kernel(event, name);
}

void Profile::on_call(KernelEvent::Clock::time_point start, KernelEvent::Clock::time_point end) {
  const std::scoped_lock lock(records_->mutex);
  ++records_->calls;
  records_->seconds += to_seconds(end - start);
  records_->timeline.add_call(start, end);
}

std::size_t Profile::calls() const {
  const std::scoped_lock lock(records_->mutex);
  return records_->calls;
}

double Profile::seconds() const {
  const std::scoped_lock lock(records_->mutex);
  return records_->seconds;
}

std::vector<Entry> Profile::nodes() const {
  const std::scoped_lock lock(records_->mutex);
  std::vector<Entry> entries;
  entries.reserve(records_->nodes.size());
  for (const auto& [key, entry] : records_->nodes) {
    entries.push_back(entry);
  }
  return slowest_first(std::move(entries));
}

std::vector<Entry> Profile::operators() const {
  return sum_by_operator(nodes());
}

std::string Profile::table(std::size_t most_nodes) const {
  const std::vector<Entry> entries = nodes();
  const std::size_t call_count = calls();
  const auto divisor = static_cast<double>(std::max<std::size_t>(call_count, 1));

  double total = 0;
  for (const Entry& entry : entries) {
    total += entry.seconds;
  }

  const TableRow heading = {"time", "share", "GFLOP/s", "GB/s", "launches", "operator"};
  std::vector<TableRow> operator_rows = {heading};
  for (const Entry& entry : sum_by_operator(entries)) {
    operator_rows.push_back(row_of(entry, divisor, total));
  }

  const std::size_t shown = std::min(most_nodes, entries.size());
  std::vector<TableRow> node_rows = {heading};
  node_rows.front().emplace_back("node");
  for (const Entry& entry : std::span(entries).first(shown)) {
    const std::string others =
        entry.nodes.size() > 1 ? fmt::format(" +{} fused", entry.nodes.size() - 1) : "";
    node_rows.emplace_back(row_of(entry, divisor, total)).push_back(entry.name + others);
  }

  return fmt::format(
      "{}, on average {} long, with {} in kernels\n\nOperators\n{}\nNodes{}\n{}",
      count_of(call_count, "call"), format_seconds(seconds() / divisor),
      format_seconds(total / divisor), format_table(std::move(operator_rows), "  ", figure_columns),
      shown < entries.size() ? fmt::format(" (the slowest {} of {})", shown, entries.size()) : "",
      format_table(std::move(node_rows), "  ", figure_columns));
}

void Profile::save_timeline(const std::filesystem::path& path) const {
  const std::scoped_lock lock(records_->mutex);
  records_->timeline.save(path);
}

}  // namespace headrace
