#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "headrace/shape.h"

namespace headrace::cli {

using Json = nlohmann::ordered_json;

/// Reads sizes with commas between them; none is a scalar. Throws `InputError`.
Shape parse_shape(std::string_view text);

/// Prints rows in aligned columns.
void print_table(std::vector<Row> rows, std::string_view indent = "");

void print_json(const Json& document);

}  // namespace headrace::cli
