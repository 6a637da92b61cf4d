#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace headrace {

struct Character {
  char32_t code = 0;

  /// 0 where the text does not start with valid UTF-8.
  std::size_t bytes = 0;
};

constexpr bool is_ascii(char letter) {
  return (letter & 0x80) == 0;
}

/// Whether it is a later byte of a character.
constexpr bool is_continuation(char letter) {
  return (letter & 0xc0) == 0x80;
}

/// Only for a text that is not empty.
Character first_character(std::string_view text);

/// Throws `InputError` for a surrogate, or a number past the last character.
void append_character(std::string& text, char32_t code);

/// The position of the first byte that is not valid UTF-8, or the text's size.
std::size_t valid_bytes(std::string_view text);

/// Only for valid UTF-8.
std::size_t count_characters(std::string_view text);

enum class Case : std::uint8_t { lower, upper };

/// By Unicode's simple mapping, of one character to one. Only for valid UTF-8.
void append_in_case(std::string& result, std::string_view text, Case wanted);

}  // namespace headrace
