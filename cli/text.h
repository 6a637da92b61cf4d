#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/shape.h"

namespace headrace::cli {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

enum class Lines { one, many };

/// Escapes control characters, so that a name from a file cannot command the terminal.
std::string printable(std::string_view text, Lines lines = Lines::one);

/// Reads sizes with commas between them; none is a scalar. Throws `InputError`.
Shape parse_shape(std::string_view text);

/// Such as "86.2 MiB".
std::string format_bytes(std::size_t bytes);

/// Such as "4.21 ms".
std::string format_seconds(double seconds);

/// Prints rows in aligned columns.
void print_table(std::vector<Row> rows, std::string_view indent = "");

void print_json(const Json& document);

}  // namespace headrace::cli
