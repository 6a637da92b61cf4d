#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/text.h"

namespace headrace::cli {

using Json = nlohmann::ordered_json;

/// Prints rows in aligned columns.
void print_table(std::vector<TableRow> rows, std::string_view indent = "");

void print_json(const Json& document);

}  // namespace headrace::cli
