#include "base/unicode/utf8.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "headrace/error.h"

namespace headrace {

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto bytes = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                      std::ssize(text), &code);
  return bytes < 0 ? Character()
                   : Character{static_cast<char32_t>(code), static_cast<std::size_t>(bytes)};
}

void append_character(std::string& text, char32_t code) {
  const auto number = static_cast<utf8proc_int32_t>(code);
  if (!utf8proc_codepoint_valid(number)) {
    throw InputError(fmt::format("{:#x} is not a character", static_cast<std::uint32_t>(code)));
  }

  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(number, bytes.data()));
}

std::size_t valid_bytes(std::string_view text) {
  std::size_t position = 0;
  while (position < text.size()) {
    const std::size_t bytes =
        is_ascii(text[position]) ? 1 : first_character(text.substr(position)).bytes;
    if (bytes == 0) {
      break;
    }
    position += bytes;
  }
  return position;
}

std::size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation);
}

void append_in_case(std::string& result, std::string_view text, Case wanted) {
  const auto change = wanted == Case::lower ? &utf8proc_tolower : &utf8proc_toupper;
  const char first = wanted == Case::lower ? 'A' : 'a';

  while (!text.empty()) {
    if (const char letter = text.front(); is_ascii(letter)) {
      result += letter >= first && letter < first + 26 ? static_cast<char>(letter ^ 0x20) : letter;
      text.remove_prefix(1);
      continue;
    }

    // The library makes a capital of the sharp s, which Unicode's own table does not.
    constexpr char32_t sharp_s = 0xdf;
    const auto [code, bytes] = first_character(text);
    append_character(result, code == sharp_s ? code : change(static_cast<utf8proc_int32_t>(code)));
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
}

}  // namespace headrace
