#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

namespace headrace::onnx {

/// A whole file, mapped for reading.
class MappedFile {
 public:
  /// Throws a `ModelError` that names the path and the cause.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

  /// Goes through a part of `bytes()`, and gives its pages back as it goes, so that the process
  /// never holds a weight twice. The part stays readable.
  void for_each_piece(std::string_view part,
                      const std::function<void(std::string_view)>& visit) const;

 private:
  std::string_view bytes_;
};

}  // namespace headrace::onnx
