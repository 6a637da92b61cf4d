#include "tools/arrays/unicode.h"

#include <algorithm>

#include "base/errors.h"
#include "base/layout.h"
#include "base/strings.h"
#include "base/unicode/utf8.h"

namespace headrace::tools {

Tensor from_utf32(const Tensor& characters) {
  const Shape shape(characters.shape().begin(), characters.shape().end() - 1);
  const auto width = static_cast<std::size_t>(characters.shape().back());
  std::span rest = characters.values<const std::uint32_t>();

  std::vector<std::string> strings(element_count(shape));
  for (std::string& text : strings) {
    for (const std::uint32_t code : rest.first(width)) {
      append_character(text, code);
    }
    text.erase(text.find_last_not_of('\0') + 1);
    rest = rest.subspan(width);
  }
  return Tensor::from(strings, shape);
}

Tensor to_utf32(const Tensor& strings) {
  require_utf8(strings);

  std::size_t width = 1;
  for (const std::string_view text : strings.values<std::string_view>()) {
    if (text.ends_with('\0')) {
      throw InputError("NumPy's files cannot hold a string that ends in U+0000");
    }
    width = std::max(width, count_characters(text));
  }

  Shape shape = strings.shape();
  shape.push_back(static_cast<std::int64_t>(width));
  Tensor characters = Tensor::empty(DataType::uint32, shape);
  std::span rest = characters.values<std::uint32_t>();

  for (std::string_view text : strings.values<std::string_view>()) {
    for (std::uint32_t& code : rest.first(width)) {
      const Character next = text.empty() ? Character() : first_character(text);
      code = next.code;
      text.remove_prefix(next.bytes);
    }
    rest = rest.subspan(width);
  }
  return characters;
}

}  // namespace headrace::tools
