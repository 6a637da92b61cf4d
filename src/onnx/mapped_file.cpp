#include "onnx/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/errors.h"

namespace headrace::onnx {
namespace {

/// Small enough to stay in the second-level cache between a hash and a copy.
constexpr std::size_t piece_bytes = std::size_t{128} << 10;

/// The most that is held twice at any moment. A multiple of every page size, and of a piece.
constexpr std::size_t window_bytes = std::size_t{2} << 20;

[[noreturn]] void fail_to_read(const std::filesystem::path& path, std::string_view cause) {
  fail<ModelError>("cannot read '{}': {}", path.string(), cause);
}

std::string last_system_error() {
  return errno == ENOENT ? "there is no such file" : std::generic_category().message(errno);
}

struct Descriptor {
  int number;

  ~Descriptor() {
    if (number >= 0) {
      close(number);
    }
  }
};

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status = {};
  if (file.number < 0 || fstat(file.number, &status) != 0) {
    fail_to_read(path, last_system_error());
  }
  if (!S_ISREG(status.st_mode)) {
    fail_to_read(path, S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  }

  const auto size = static_cast<std::size_t>(status.st_size);
  if (size > 0) {
    const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
    if (start == MAP_FAILED && errno == ENOMEM) {
      throw std::bad_alloc();
    }
    if (start == MAP_FAILED) {
      fail_to_read(path, last_system_error());
    }
    bytes_ = {static_cast<const char*>(start), size};
  }
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) {
    munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  }
}

void MappedFile::for_each_piece(std::string_view part,
                                const std::function<void(std::string_view)>& visit) const {
  while (!part.empty()) {
    const auto offset = static_cast<std::size_t>(part.data() - bytes_.data());
    const std::size_t count = std::min(part.size(), piece_bytes - offset % piece_bytes);
    visit(part.substr(0, count));

    // A window goes back when its end is reached, so small tensors share one system call.
    if ((offset + count) % window_bytes == 0) {
      madvise(const_cast<char*>(part.data() + count - window_bytes), window_bytes, MADV_DONTNEED);
    }

    part.remove_prefix(count);
  }
}

}  // namespace headrace::onnx
