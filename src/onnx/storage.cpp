#include "onnx/storage.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/errors.h"
#include "onnx/mistakes.h"

namespace headrace::onnx {
namespace {

namespace fs = std::filesystem;

fs::path follow_links(const fs::path& path) {
  std::error_code error;
  fs::path target = fs::weakly_canonical(path, error);
  if (error) {
    fail<ModelError>("cannot read '{}': {}", path.string(), error.message());
  }
  return target;
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

class Storage::Checksum {
 public:
  explicit Checksum(const MappedFile& main_file) : main_file_(main_file), rest_(main_file.bytes()) {
    XXH3_128bits_reset(&state_);
  }

  /// Takes in a piece of the main file and all before it, unless it has passed that place.
  void advance_through(std::string_view piece) {
    if (piece.data() >= rest_.data()) {
      const auto skipped = static_cast<std::size_t>(piece.data() - rest_.data());
      add(main_file_, rest_.substr(0, skipped));
      add(piece);
      rest_.remove_prefix(skipped + piece.size());
    }
  }

  std::string finish(const std::map<std::string, MappedFile>& external_files) {
    add(main_file_, rest_);
    for (const auto& [location, file] : external_files) {
      add(file, file.bytes());
    }

    const XXH128_hash_t sum = XXH3_128bits_digest(&state_);
    return fmt::format("{:016x}{:016x}", sum.high64, sum.low64);
  }

 private:
  void add(std::string_view piece) { XXH3_128bits_update(&state_, piece.data(), piece.size()); }

  void add(const MappedFile& file, std::string_view part) {
    file.for_each_piece(part, [&](std::string_view piece) { add(piece); });
  }

  XXH3_state_t state_{};
  const MappedFile& main_file_;
  std::string_view rest_;
};

Storage::Storage(const fs::path& path)
    : path_(path), file_(std::in_place, path), bytes_(file_->bytes()) {}

Storage::Storage(std::string_view bytes) : bytes_(bytes) {}

Storage::~Storage() = default;

Extent Storage::external(const std::string& location, std::size_t offset, std::size_t length) {
  auto found = external_files_.find(location);
  if (found == external_files_.end()) {
    found = external_files_.try_emplace(location, resolve(location)).first;
  }

  const MappedFile& file = found->second;
  if (is_git_lfs_pointer(file.bytes())) {
    fail<ModelError>("its data file '{}' is a Git LFS pointer; run `git lfs pull`", location);
  }

  const std::size_t size = file.bytes().size();
  if (offset > size || length > size - offset) {
    fail<ModelError>(
        "it needs {} bytes at offset {} of '{}', which has only {}; that file may be truncated",
        length, offset, location, size);
  }
  return {file.bytes().substr(offset, length), &file};
}

void Storage::copy(const Extent& extent, std::byte* destination) {
  if (extent.file == nullptr) {
    std::copy_n(reinterpret_cast<const std::byte*>(extent.bytes.data()), extent.bytes.size(),
                destination);
    return;
  }

  const bool is_hashed = checksum_ != nullptr && extent.file == &*file_;
  extent.file->for_each_piece(extent.bytes, [&](std::string_view piece) {
    // The hash goes first, since its arithmetic hides the wait for memory.
    if (is_hashed) {
      checksum_->advance_through(piece);
    }
    std::memcpy(destination, piece.data(), piece.size());
    destination += piece.size();
  });
}

void Storage::begin_checksum() {
  if (file_) {
    checksum_ = std::make_unique<Checksum>(*file_);
  }
}

std::string Storage::end_checksum() {
  return checksum_ == nullptr ? "" : std::exchange(checksum_, nullptr)->finish(external_files_);
}

fs::path Storage::resolve(const std::string& location) const {
  if (!file_) {
    fail<ModelError>("its data is in the file '{}', so load the model by its path, not its bytes",
                     location);
  }

  const fs::path folder = follow_links(fs::absolute(path_).parent_path());
  fs::path path = folder / location;
  const fs::path target = follow_links(path);

  // In Hugging Face's cache, the model and its data are both links into one folder of blobs.
  const bool is_beside_model =
      is_inside(target, folder) || is_inside(target, follow_links(path_).parent_path());

  if (location.find('\0') != std::string::npos || !is_inside(path.lexically_normal(), folder) ||
      !is_beside_model) {
    fail<ModelError>("its data file '{}' lies outside the model's folder", location);
  }
  return path;
}

}  // namespace headrace::onnx
