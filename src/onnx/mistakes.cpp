#include "onnx/mistakes.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

namespace headrace::onnx {
namespace {

struct Signature {
  std::size_t offset;
  std::string_view magic;
  std::string_view description;
};

constexpr auto signatures = std::to_array<Signature>({
    {4, "ORTM", "it is in ONNX Runtime's .ort format; use the .onnx file that it was made from"},
    {4, "TFL3", "it is a TensorFlow Lite model; convert it to ONNX"},
    {8, "{\"", "it is a safetensors file, which has weights but no graph; export to ONNX"},
    {0, "PK\3\4", "it is a zip archive, such as a PyTorch checkpoint; export the model to ONNX"},
    {0, "\x80\2", "it is a pickle, such as a PyTorch checkpoint; export the model to ONNX"},
    {0, "GGUF", "it is a GGUF file; use the model's ONNX export"},
    {0, "\x1f\x8b", "it is compressed with gzip; unpack it"},
});

bool is_html(std::string_view bytes) {
  // Far enough to pass a byte order mark, blank lines and a licence comment.
  std::string start(bytes.substr(0, 1024));
  for (char& letter : start) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return start.contains("<!doctype html") || start.contains("<html");
}

}  // namespace

bool is_git_lfs_pointer(std::string_view bytes) {
  return bytes.starts_with("version https://git-lfs");
}

std::optional<std::string_view> name_mistake(std::string_view bytes) {
  if (bytes.empty()) {
    return "it is empty";
  }
  if (is_git_lfs_pointer(bytes)) {
    return "it is a Git LFS pointer; run `git lfs pull`";
  }
  if (is_html(bytes)) {
    return "it is an HTML page; download the raw file instead of the page about it";
  }

  for (const auto& [offset, magic, description] : signatures) {
    if (bytes.substr(std::min(offset, bytes.size())).starts_with(magic)) {
      return description;
    }
  }
  return std::nullopt;
}

}  // namespace headrace::onnx
