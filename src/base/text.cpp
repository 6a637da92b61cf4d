#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace headrace {

std::string printable(std::string_view text, Lines lines) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    const bool is_control = code < 0x20 || code == 0x7f;
    if (is_control && !(letter == '\n' && lines == Lines::many)) {
      result += fmt::format("\\x{:02x}", code);
    } else {
      result += letter;
    }
  }
  return result;
}

std::string format_bytes(std::size_t bytes) {
  constexpr double kibibyte = 1024;
  const auto count = static_cast<double>(bytes);

  if (count < kibibyte) {
    return fmt::format("{} B", bytes);
  }
  if (count < kibibyte * kibibyte) {
    return fmt::format("{:.1f} KiB", count / kibibyte);
  }
  return fmt::format("{:.1f} MiB", count / (kibibyte * kibibyte));
}

std::string format_seconds(double seconds) {
  if (seconds < 1e-3) {
    return fmt::format("{:.2f} us", seconds * 1e6);
  }
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

std::string format_table(std::vector<Row> rows, std::string_view indent,
                         std::size_t figure_columns) {
  std::vector<std::size_t> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], row[column].size());
    }
  }

  std::string table;
  for (const Row& row : rows) {
    std::string line(indent);
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += column < figure_columns ? fmt::format("{:>{}}  ", row[column], widths[column])
                                      : fmt::format("{:<{}}  ", row[column], widths[column]);
    }
    table += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return table;
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace headrace
