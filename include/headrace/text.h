#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/tensor.h"
#include "headrace/value_info.h"

// Text for people, as the library's own messages and tables write it.

namespace headrace {

using TableRow = std::vector<std::string>;

enum class Lines { one, many };

/// Escapes control characters and bytes that are not UTF-8, so that a name from a file can neither
/// command the terminal nor reorder what it shows.
std::string printable(std::string_view text, Lines lines = Lines::one);

/// Such as "[8, 128]".
std::string format_shape(const Shape& shape);

/// Such as "float32[8, 128]", "a sequence of int64" or "none".
std::string format_type(const Tensor& tensor);

/// Such as "int64[batch, 128]".
std::string format_type(const ValueInfo& value);

/// Reads sizes with commas between them; none is a scalar. Throws `InputError`.
Shape parse_shape(std::string_view text);

/// The type that a model may hold and that `name_of` gives this name, if there is one.
std::optional<DataType> parse_data_type(std::string_view name);

/// Such as "86.2 MiB".
std::string format_bytes(std::size_t bytes);

/// Such as "4.21 ms".
std::string format_seconds(double seconds);

/// A line for each row, in aligned columns. The first `figure_columns` are aligned to the right.
std::string format_table(std::vector<TableRow> rows, std::string_view indent = "",
                         std::size_t figure_columns = 0);

/// Such as "1 node" or "3 nodes".
std::string count_of(std::size_t count, std::string_view noun);

}  // namespace headrace
