#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// Text for people to read.

namespace headrace {

using Row = std::vector<std::string>;

enum class Lines { one, many };

/// Escapes control characters and bytes that are not UTF-8, so that a name from a file can neither
/// command the terminal nor reorder what it shows.
std::string printable(std::string_view text, Lines lines = Lines::one);

/// Such as "86.2 MiB".
std::string format_bytes(std::size_t bytes);

/// Such as "4.21 ms".
std::string format_seconds(double seconds);

/// A line for each row, in aligned columns. The first `figure_columns` are aligned to the right.
std::string format_table(std::vector<Row> rows, std::string_view indent = "",
                         std::size_t figure_columns = 0);

/// Such as "1 node" or "3 nodes".
std::string count_of(std::size_t count, std::string_view noun);

}  // namespace headrace
