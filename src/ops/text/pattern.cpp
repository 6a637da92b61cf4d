#include "ops/text/pattern.h"

#include <re2/re2.h>

#include "base/errors.h"

namespace headrace {

Pattern::Pattern(const std::string& expression) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(true);

  compiled_ = std::make_shared<const RE2>(expression, options);
  if (!compiled_->ok()) {
    fail<ModelError>("its pattern is not valid: {}", compiled_->error());
  }
}

bool Pattern::matches_all_of(std::string_view text) const {
  return RE2::FullMatch({text.data(), text.size()}, *compiled_);
}

std::optional<std::string_view> Pattern::find(std::string_view text, std::size_t start) const {
  re2::StringPiece match;
  if (start > text.size() || !compiled_->Match({text.data(), text.size()}, start, text.size(),
                                               RE2::UNANCHORED, &match, 1)) {
    return std::nullopt;
  }
  return std::string_view(match.data(), match.size());
}

}  // namespace headrace
