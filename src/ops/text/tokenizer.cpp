#include "base/checkpoint.h"
#include "base/strings.h"
#include "base/unicode/utf8.h"
#include "ops/microsoft.h"
#include "ops/registrar.h"
#include "ops/text/pattern.h"
#include "ops/text/splitting.h"

namespace headrace {
namespace {

std::string read_padding(const Definition& definition) {
  auto padding = definition.required<std::string>("pad_value");
  require_utf8(Tensor::from(std::vector{padding}, {}));
  return padding;
}

/// The position after the character that begins at that byte, or past the end.
std::size_t after_character(std::string_view text, std::size_t position) {
  do {
    ++position;
  } while (position < text.size() && is_continuation(text[position]));
  return position;
}

/// A token is a match of one pattern, what lies between the matches of several, or a character.
class Tokenizer final : public SplittingOperation {
 public:
  explicit Tokenizer(const Definition& definition)
      : SplittingOperation(read_padding(definition)),
        marks_ends_(definition.required<std::int64_t>("mark") != 0),
        fewest_characters_(definition.required<std::int64_t>("mincharnum")) {
    const auto expression = definition.find<std::string>("tokenexp");
    const auto separators = definition.find<std::vector<std::string>>("separators");
    if (expression.has_value() == separators.has_value() || (separators && separators->empty())) {
      fail<ModelError>("it needs either tokenexp or separators");
    }

    // That dot takes the end of a line too.
    const bool takes_characters = separators == std::vector<std::string>{""} || expression == ".";
    if (fewest_characters_ < 1 || (takes_characters && fewest_characters_ > 1)) {
      fail<ModelError>("mincharnum cannot be {}", fewest_characters_);
    }

    if (takes_characters) {
      return;
    }
    if (expression) {
      token_.emplace(*expression);
    } else {
      separators_ = std::vector<Pattern>(separators->begin(), separators->end());
    }
  }

 private:
  void split(std::string_view text, Pieces& pieces) const override {
    if (marks_ends_) {
      pieces.emplace_back("\x02");
    }

    if (token_) {
      add_matches(*token_, text, pieces);
    } else if (separators_.empty()) {
      add_characters(text, pieces);
    } else {
      add_separated(text, pieces);
    }

    if (marks_ends_) {
      pieces.emplace_back("\x03");
    }
  }

  /// A pattern's `\C` takes a byte, which may be part of a character.
  bool add_if_long_enough(std::string_view token, Pieces& pieces) const {
    if (valid_bytes(token) < token.size()) {
      throw InputError("its pattern splits a character");
    }

    const bool is_long = static_cast<std::int64_t>(count_characters(token)) >= fewest_characters_;
    if (is_long) {
      pieces.push_back(token);
    }
    return is_long;
  }

  static void add_characters(std::string_view text, Pieces& pieces) {
    while (!text.empty()) {
      text.remove_prefix(pieces.emplace_back(text.substr(0, after_character(text, 0))).size());
    }
  }

  void add_matches(const Pattern& token, std::string_view text, Pieces& pieces) const {
    for (std::size_t start = 0; const auto match = token.find(text, start);) {
      checkpoint();
      const auto position = static_cast<std::size_t>(match->data() - text.data());
      start = add_if_long_enough(*match, pieces) ? position + match->size()
                                                 : after_character(text, position);
    }
  }

  /// Each separator cuts what the earlier ones have left.
  void add_separated(std::string_view text, Pieces& pieces) const {
    Pieces parts = {text};
    for (const Pattern& separator : separators_) {
      for (const std::string_view part : std::exchange(parts, {})) {
        add_between(separator, part, parts);
      }
    }
    pieces.append_range(parts);
  }

  void add_between(const Pattern& separator, std::string_view text, Pieces& pieces) const {
    std::size_t start = 0;
    while (const auto match = separator.find(text, start)) {
      checkpoint();
      const auto position = static_cast<std::size_t>(match->data() - text.data());
      add_if_long_enough(text.substr(start, position - start), pieces);
      start = match->empty() ? after_character(text, position) : position + match->size();
    }
    add_if_long_enough(text.substr(std::min(start, text.size())), pieces);
  }

  bool marks_ends_;
  std::int64_t fewest_characters_;
  std::optional<Pattern> token_;
  std::vector<Pattern> separators_;
};

}  // namespace

void register_tokenizer(Registrar& registrar) {
  registrar.in_domain(microsoft_domain).with_strings().add<Tokenizer>("Tokenizer", 1);
}

}  // namespace headrace
