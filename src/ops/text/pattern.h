#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace headrace {

/// A regular expression in RE2's syntax, which matches in time linear in the text. Any thread may
/// use it.
class Pattern {
 public:
  /// Throws `ModelError` for one that is not valid.
  explicit Pattern(const std::string& expression);

  bool matches_all_of(std::string_view text) const;

  /// The longest of the matches that begin first, from that byte on. What comes before still counts
  /// for `^` and `\b`.
  std::optional<std::string_view> find(std::string_view text, std::size_t start) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace headrace
