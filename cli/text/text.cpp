#include "text/text.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/errors.h"

namespace headrace::cli {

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

void print_table(std::vector<Row> rows, std::string_view indent) {
  fmt::print("{}", format_table(std::move(rows), indent));
}

void print_json(const Json& document) {
  // A file's names need not be UTF-8, and may hold control characters beyond ASCII's.
  fmt::print("{}\n", document.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

}  // namespace headrace::cli
