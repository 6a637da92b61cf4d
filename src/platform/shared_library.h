#pragma once

#include <filesystem>
#include <string>

namespace headrace {

/// A library that is loaded at run time. It is never unloaded, since errors and queued work may
/// still refer to its code.
class SharedLibrary {
 public:
  /// A bare name is searched for among the system's libraries.
  explicit SharedLibrary(const std::filesystem::path& path);

  bool is_loaded() const { return handle_ != nullptr; }

  /// Why it is not loaded.
  const std::string& error() const { return error_; }

  /// Null if the library lacks that symbol.
  void* find(const char* name) const;

 private:
  void* handle_;
  std::string error_;
};

}  // namespace headrace
