#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

namespace headrace {

/// A regular file that is being loaded. It is read and never mapped, since touching a mapping of a
/// file that has shrunk kills the process. Each method throws a `ModelError` that names the path.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  /// As it was when the file was first opened.
  std::size_t size() const { return version_.size; }

  /// Several threads may read at once while the file is open.
  void read(std::size_t offset, std::size_t count, void* destination);

  /// Opens it again if it is closed, as `read` does, and throws unless it is still the same.
  void reopen();

  /// Throws if the file has been written to, since what was read may then be a mixture.
  void close();

 private:
  struct Version {
    std::uint64_t inode = 0;
    std::size_t size = 0;
    std::int64_t seconds = 0;
    std::int64_t nanoseconds = 0;

    bool operator==(const Version&) const = default;
  };

  Version open();
  [[noreturn]] void refuse_change() const;

  std::filesystem::path path_;
  int descriptor_ = -1;
  Version version_;
};

}  // namespace headrace
