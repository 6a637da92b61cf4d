#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "onnx/file_image.h"
#include "platform/input_file.h"

namespace headrace::onnx {

/// Where the elements of a tensor are.
struct Extent {
  /// Null when they are in memory.
  InputFile* file = nullptr;

  std::size_t offset = 0;
  std::size_t size = 0;

  /// What the offset counts from without a file. By default, `Storage::bytes()`.
  const std::byte* memory = nullptr;
};

/// Where a message's bytes come from: a file and the external data beside it, or memory.
class Storage {
 public:
  Storage(const std::filesystem::path& path, MessageKind kind);

  explicit Storage(std::string_view bytes);
  ~Storage();

  /// A tensor's `raw_data`, `float_data` and `double_data` may be missing here. Only `copy` may
  /// read those.
  std::string_view bytes() const { return bytes_; }

  /// `field` is all of one of those three, and lies in `bytes()`.
  Extent inside(std::string_view field);

  /// Contents by location, which `external` takes in place of files, and the folder that it takes
  /// in place of the main file's. They may be null and empty.
  void use_external_data(const std::map<std::string, std::span<const std::byte>>* contents,
                         const std::filesystem::path& folder);

  /// A range of an external data file, which must belong to the main one.
  Extent external(const std::string& location, std::size_t offset, std::size_t length);

  void copy(const Extent& extent, std::byte* destination);

  /// From now on, `copy` also hashes what it can of the files, while that is in the cache.
  void begin_checksum();

  /// XXH3-128, in hexadecimal, of the main file and then of each data file that has been used, in
  /// the order of their locations. Bytes in memory are left out, and with no folder it is empty.
  /// Pickles store it, so it must never change.
  std::string end_checksum();

  /// Throws `ModelError` if a file has changed while it was read.
  void close();

 private:
  class Checksum;

  void end_main_file();

  /// Null if what is copied from that file cannot be hashed now.
  Checksum* checksum_for(InputFile& file);

  /// A model may have a data file for each tensor, which is more than a process may have open.
  void switch_to(InputFile& data_file);

  /// Data files lie beside it. Empty if there is no such place.
  std::filesystem::path path_;

  std::optional<InputFile> file_;
  std::optional<FileImage> image_;
  std::string_view bytes_;
  const std::map<std::string, std::span<const std::byte>>* external_data_ = nullptr;
  std::map<std::string, InputFile> external_files_;
  InputFile* open_data_file_ = nullptr;
  std::unique_ptr<Checksum> checksum_;

  /// Which data file is hashed first is known only at the end, but mostly there is just one. So a
  /// copy of the checksum goes on with the first that is read.
  InputFile* guessed_first_ = nullptr;
  std::unique_ptr<Checksum> guessed_checksum_;
};

}  // namespace headrace::onnx
