#include "onnx/storage.h"

#include <xxhash.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/load_threads.h"
#include "onnx/data_location.h"
#include "onnx/mistakes.h"
#include "onnx/shared_read.h"

namespace headrace::onnx {
namespace {

std::string first_bytes_of(InputFile& file) {
  std::string start(std::min<std::size_t>(file.size(), 64), '\0');
  file.read(0, start.size(), start.data());
  return start;
}

void check_range(const std::string& location, std::size_t offset, std::size_t length,
                 std::size_t size) {
  if (offset > size || length > size - offset) {
    fail<ModelError>(
        "it needs {} bytes at offset {} of '{}', which has only {}; that file may be truncated",
        length, offset, location, size);
  }
}

}  // namespace

class Storage::Checksum {
 public:
  Checksum() { XXH3_128bits_reset(&state_); }

  /// Reads a part of the file, and takes in that and all before it, unless it has passed that
  /// place.
  void read(InputFile& file, std::size_t offset, std::span<std::byte> destination) {
    if (offset < position_) {
      read_shared(file, offset, destination);
      return;
    }

    advance_to(file, offset);
    read_next(file, destination);
  }

  /// Takes in the rest of the file. What follows is the start of another.
  void end_file(InputFile& file) {
    advance_to(file, file.size());
    position_ = 0;
  }

  std::string digest() const {
    const XXH128_hash_t sum = XXH3_128bits_digest(&state_);
    return fmt::format("{:016x}{:016x}", sum.high64, sum.low64);
  }

 private:
  void read_next(InputFile& file, std::span<std::byte> destination) {
    read_shared(file, position_, destination, [&](std::span<const std::byte> piece) {
      XXH3_128bits_update(&state_, piece.data(), piece.size());
    });
    position_ += destination.size();
  }

  void advance_to(InputFile& file, std::size_t end) {
    // A few pieces for each thread, so that they seldom wait for the last one's hash.
    const std::size_t most_bytes = 4 * LoadThreads::piece_bytes * LoadThreads::count();

    while (position_ < end) {
      const std::size_t count = std::min(most_bytes, end - position_);
      buffer_.resize(std::max(buffer_.size(), count));
      read_next(file, std::span(buffer_).first(count));
    }
  }

  XXH3_state_t state_{};
  std::size_t position_ = 0;
  std::vector<std::byte> buffer_;
};

Storage::Storage(const std::filesystem::path& path, MessageKind kind)
    : path_(path),
      file_(std::in_place, path),
      image_(std::in_place, *file_, kind),
      bytes_(image_->bytes()) {}

Storage::Storage(std::string_view bytes) : bytes_(bytes) {}

Storage::~Storage() = default;

Extent Storage::inside(std::string_view field) {
  const bool may_be_hole = file_ && field.size() >= FileImage::least_hole_bytes;
  return {may_be_hole ? &*file_ : nullptr, static_cast<std::size_t>(field.data() - bytes_.data()),
          field.size()};
}

void Storage::use_external_data(const std::map<std::string, std::span<const std::byte>>* contents,
                                const std::filesystem::path& folder) {
  external_data_ = contents;

  // The same files are allowed as if the model lay there.
  if (!folder.empty()) {
    path_ = folder / (file_ ? path_.filename() : "model.onnx");
  }
}

Extent Storage::external(const std::string& location, std::size_t offset, std::size_t length) {
  if (external_data_ != nullptr && external_data_->contains(location)) {
    const std::span<const std::byte> contents = external_data_->at(location);
    check_range(location, offset, length, contents.size());
    return {nullptr, offset, length, contents.data()};
  }
  if (path_.empty()) {
    fail<ModelError>("its data is in the file '{}', so load the model by its path, not its bytes",
                     location);
  }

  auto found = external_files_.find(location);
  if (found == external_files_.end()) {
    found = external_files_.try_emplace(location, find_data_file(path_, location)).first;
    if (is_git_lfs_pointer(first_bytes_of(found->second))) {
      fail<ModelError>("its data file '{}' is a Git LFS pointer; run `git lfs pull`", location);
    }
  }

  InputFile& file = found->second;
  switch_to(file);
  check_range(location, offset, length, file.size());
  return {&file, offset, length};
}

void Storage::switch_to(InputFile& data_file) {
  InputFile* before = std::exchange(open_data_file_, &data_file);
  if (before != nullptr && before != &data_file) {
    before->close();
  }
}

void Storage::copy(const Extent& extent, std::byte* destination) {
  if (extent.file == nullptr) {
    const auto* own = reinterpret_cast<const std::byte*>(bytes_.data());
    const std::byte* source = (extent.memory == nullptr ? own : extent.memory) + extent.offset;
    LoadThreads::for_each_piece(extent.size, [&](std::size_t offset, std::size_t size) {
      std::copy_n(source + offset, size, destination + offset);
    });
  } else if (Checksum* checksum = checksum_for(*extent.file)) {
    checksum->read(*extent.file, extent.offset, {destination, extent.size});
  } else {
    read_shared(*extent.file, extent.offset, {destination, extent.size});
  }
}

void Storage::end_main_file() {
  if (file_) {
    checksum_->end_file(*file_);
  }
}

Storage::Checksum* Storage::checksum_for(InputFile& file) {
  const bool is_data_file = !file_ || &file != &*file_;
  if (checksum_ != nullptr && guessed_first_ == nullptr && is_data_file) {
    end_main_file();
    guessed_first_ = &file;
    guessed_checksum_ = std::make_unique<Checksum>(*checksum_);
  }

  if (guessed_first_ == nullptr) {
    return checksum_.get();
  }
  return &file == guessed_first_ ? guessed_checksum_.get() : nullptr;
}

void Storage::begin_checksum() {
  if (!path_.empty()) {
    checksum_ = std::make_unique<Checksum>();
  }
}

std::string Storage::end_checksum() {
  if (checksum_ == nullptr) {
    return "";
  }

  if (guessed_first_ == nullptr) {
    end_main_file();
  } else if (guessed_first_ == &external_files_.begin()->second) {
    checksum_ = std::move(guessed_checksum_);
  }

  for (auto& [location, file] : external_files_) {
    switch_to(file);
    checksum_->end_file(file);
  }
  return std::exchange(checksum_, nullptr)->digest();
}

void Storage::close() {
  if (file_) {
    file_->close();
  }
  if (open_data_file_ != nullptr) {
    open_data_file_->close();
  }
}

}  // namespace headrace::onnx
