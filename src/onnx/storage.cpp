#include "onnx/storage.h"

#include <xxhash.h>

#include <algorithm>
#include <span>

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

void Extent::copy_to(std::byte* destination) const {
  if (file != nullptr) {
    file->for_each_piece(bytes, [&](std::string_view piece) {
      destination = std::ranges::copy(std::as_bytes(std::span(piece)), destination).out;
    });
  } else {
    std::ranges::copy(std::as_bytes(std::span(bytes)), destination);
  }
}

Storage::Storage(const fs::path& path)
    : path_(path), file_(std::in_place, path), bytes_(file_->bytes()) {}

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

std::string Storage::checksum() const {
  if (!file_) {
    return "";
  }

  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  const auto add = [&](std::string_view piece) {
    XXH3_128bits_update(&state, piece.data(), piece.size());
  };

  file_->for_each_piece(file_->bytes(), add);
  for (const auto& [location, file] : external_files_) {
    file.for_each_piece(file.bytes(), add);
  }

  const XXH128_hash_t sum = XXH3_128bits_digest(&state);
  return fmt::format("{:016x}{:016x}", sum.high64, sum.low64);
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
