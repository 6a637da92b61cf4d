#include <fmt/format.h>

#include "headrace/observer.h"
#include "headrace/text.h"

namespace headrace {

std::string to_string(const KernelEvent& event) {
  const double seconds = std::chrono::duration<double>(event.end - event.start).count();
  std::string line =
      fmt::format("stream {} worker {} {:>9}  {}{}", event.stream, event.worker,
                  format_seconds(seconds), std::string(2 * event.depth, ' '), event.kernel);

  if (!event.details.empty()) {
    line += fmt::format(" {}", event.details);
  }
  if (!event.nodes.empty()) {
    line += fmt::format("  for '{}' ({})", event.nodes.front().name, event.nodes.front().type);
  }
  if (event.nodes.size() > 1) {
    line += fmt::format(" +{} fused", event.nodes.size() - 1);
  }
  return printable(line);
}

}  // namespace headrace
