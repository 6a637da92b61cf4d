#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "onnx/mapped_file.h"

namespace headrace::onnx {

/// Some of the bytes of a `Storage`.
struct Extent {
  std::string_view bytes;

  /// Null when the bytes are the caller's.
  const MappedFile* file = nullptr;
};

/// Where a message's bytes come from: a file and the external data beside it, or memory.
class Storage {
 public:
  explicit Storage(const std::filesystem::path& path);

  explicit Storage(std::string_view bytes);
  ~Storage();

  std::string_view bytes() const { return bytes_; }

  /// `part` must lie in `bytes()`.
  Extent inside(std::string_view part) const { return {part, file_ ? &*file_ : nullptr}; }

  /// A range of an external data file, which must lie in the main file's folder.
  Extent external(const std::string& location, std::size_t offset, std::size_t length);

  void copy(const Extent& extent, std::byte* destination);

  /// From now on, `copy` also hashes the main file as far as it gets, while that is in the cache.
  void begin_checksum();

  /// XXH3-128, in hexadecimal, of the main file and then of each data file that has been used, in
  /// the order of their locations. It is empty for bytes in memory. Pickles store it, so it must
  /// never change.
  std::string end_checksum();

 private:
  class Checksum;

  std::filesystem::path resolve(const std::string& location) const;

  std::filesystem::path path_;
  std::optional<MappedFile> file_;
  std::string_view bytes_;
  std::map<std::string, MappedFile> external_files_;
  std::unique_ptr<Checksum> checksum_;
};

}  // namespace headrace::onnx
