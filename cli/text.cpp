#include "text.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/errors.h"

namespace headrace::cli {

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

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view digits = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(digits.size() + 1, rest.size()));

    std::int64_t size = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
    if (error != std::errc() || end != digits.data() + digits.size() || size < 0) {
      fail<InputError>("'{}' is not a shape, such as 8,128", text);
    }
    if (shape.size() == max_rank) {
      fail<InputError>("the shape '{}' has more than {} axes", text, max_rank);
    }
    shape.push_back(size);
  }
  return shape;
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

void print_table(std::vector<Row> rows, std::string_view indent) {
  std::vector<std::size_t> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], row[column].size());
    }
  }

  for (const Row& row : rows) {
    std::string line(indent);
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("{:<{}}  ", row[column], widths[column]);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void print_json(const Json& document) {
  // A file's names need not be UTF-8.
  fmt::print("{}\n", document.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace headrace::cli
