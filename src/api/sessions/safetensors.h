#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "headrace/tensor.h"

namespace headrace {

/// The contents of a safetensors file: a length, that many bytes of JSON, and the elements.
struct Safetensors {
  std::map<std::string, std::string> metadata;

  /// Contiguous.
  std::map<std::string, Tensor> tensors;

  /// Whether the format has a name for the type.
  static bool can_hold(DataType dtype);

  /// Throws `InputError` for a file that cannot be read, or is not in the format.
  static Safetensors read(const std::filesystem::path& path);

  /// As `save_file` does, but it throws `InputError`.
  void write(const std::filesystem::path& path) const;

  /// The same two, for a file in memory.
  static Safetensors from_bytes(std::string_view bytes);
  std::string to_bytes() const;
};

}  // namespace headrace
