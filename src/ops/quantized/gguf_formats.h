#pragma once

#include <cstdint>
#include <string_view>

namespace headrace {

/// One of GGUF's ways to store a block of numbers.
struct GgufFormat {
  std::string_view name;
  std::int64_t elements;
  std::int64_t bytes;
  void (*decode)(const std::uint8_t* block, float* values);
};

/// By ONNX's name for it, such as "gguf:q4_0". Throws `ModelError` if there is none.
const GgufFormat& gguf_format(std::string_view name);

}  // namespace headrace
