#include "text/text.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace headrace::cli {

void print_table(std::vector<TableRow> rows, std::string_view indent) {
  fmt::print("{}", format_table(std::move(rows), indent));
}

void print_json(const Json& document) {
  // A file's names need not be UTF-8, and may hold control characters beyond ASCII's.
  fmt::print("{}\n", document.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

}  // namespace headrace::cli
