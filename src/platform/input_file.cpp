#include "platform/input_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "headrace/error_code.h"

namespace headrace {
namespace {

template <class ErrorType = ModelError>
[[noreturn]] void fail_to_read(const std::filesystem::path& path, std::string_view cause) {
  throw ErrorType(fmt::format("cannot read '{}': {}", path.string(), cause));
}

template <class Version>
Version version_of(const struct stat& status) {
  return {status.st_ino, static_cast<std::size_t>(status.st_size), status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec};
}

}  // namespace

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)), version_(open()) {}

InputFile::~InputFile() {
  if (descriptor_ >= 0) {
    ::close(descriptor_);
  }
}

InputFile::Version InputFile::open() {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0 && errno == ENOENT) {
    fail_to_read<NoSuchFile>(path_, "there is no such file");
  }
  if (descriptor < 0) {
    fail_to_read(path_, std::generic_category().message(errno));
  }

  struct stat status = {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor);
    fail_to_read(path_, S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  }

  descriptor_ = descriptor;
  return version_of<Version>(status);
}

void InputFile::reopen() {
  if (descriptor_ < 0 && open() != version_) {
    refuse_change();
  }
}

void InputFile::read(std::size_t offset, std::size_t count, void* destination) {
  reopen();

  for (std::size_t done = 0; done < count;) {
    const ssize_t got = pread(descriptor_, static_cast<char*>(destination) + done, count - done,
                              static_cast<off_t>(offset + done));
    if (got == 0) {
      refuse_change();
    }
    if (got < 0 && errno != EINTR) {
      fail_to_read(path_, std::generic_category().message(errno));
    }
    done += got < 0 ? 0 : got;
  }
}

void InputFile::close() {
  if (descriptor_ < 0) {
    return;
  }

  struct stat status = {};
  const bool is_same = fstat(descriptor_, &status) == 0 && version_of<Version>(status) == version_;
  ::close(std::exchange(descriptor_, -1));
  if (!is_same) {
    refuse_change();
  }
}

void InputFile::refuse_change() const {
  fail_to_read(path_, "it was truncated or changed while it was being loaded");
}

}  // namespace headrace
