#include "headrace/text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "base/data_types.h"
#include "base/errors.h"
#include "base/layout.h"
#include "base/unicode/utf8.h"

namespace headrace {

namespace {

/// C0 and C1, the separators of lines and paragraphs, and all that sets the direction of text.
bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
         code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x206f);
}

std::string format_dimension(const Dimension& dimension) {
  if (const auto* size = std::get_if<std::int64_t>(&dimension)) {
    return std::to_string(*size);
  }
  const auto* name = std::get_if<std::string>(&dimension);
  return name == nullptr ? "?" : *name;
}

std::string format_map(DataType key_type, DataType value_type, bool is_sequence) {
  return fmt::format("{} from {} to {}", is_sequence ? "a sequence of maps" : "a map", key_type,
                     value_type);
}

}  // namespace

std::string printable(std::string_view text, Lines lines) {
  std::string result;
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);

    if (bytes > 0 && (!is_control(code) || (code == '\n' && lines == Lines::many))) {
      result += text.substr(0, bytes);
    } else if (bytes > 1) {
      result += fmt::format("\\u{:04x}", static_cast<std::uint32_t>(code));
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return result;
}

std::string format_shape(const Shape& shape) {
  return to_string(shape);
}

std::string format_type(const Tensor& tensor) {
  if (tensor.is_map()) {
    return format_map(tensor.map_keys().dtype(), tensor.dtype(),
                      tensor.map_values().shape().size() == 2);
  }
  if (!tensor.is_array()) {
    return tensor.is_sequence() ? fmt::format("a sequence of {}", tensor.dtype()) : "none";
  }
  return fmt::format("{}{}", tensor.dtype(), to_string(tensor.shape()));
}

std::string format_type(const ValueInfo& value) {
  if (value.key_type != DataType::undefined) {
    return format_map(value.key_type, value.dtype, value.is_sequence);
  }
  if (value.is_sequence) {
    return fmt::format("a sequence of {}", value.dtype);
  }
  if (!value.shape) {
    return fmt::format("{} of any shape", value.dtype);
  }

  std::vector<std::string> sizes;
  for (const Dimension& dimension : *value.shape) {
    sizes.push_back(format_dimension(dimension));
  }
  return fmt::format("{}[{}]", value.dtype, fmt::join(sizes, ", "));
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

std::optional<DataType> parse_data_type(std::string_view name) {
  for (const auto types :
       {std::span<const DataType>(all_data_types), std::span<const DataType>(narrow_data_types)}) {
    for (const DataType dtype : types) {
      if (name_of(dtype) == name) {
        return dtype;
      }
    }
  }
  return name == name_of(DataType::string) ? std::optional(DataType::string) : std::nullopt;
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

std::string format_table(std::vector<TableRow> rows, std::string_view indent,
                         std::size_t figure_columns) {
  std::vector<std::size_t> widths;
  for (TableRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], row[column].size());
    }
  }

  std::string table;
  for (const TableRow& row : rows) {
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
