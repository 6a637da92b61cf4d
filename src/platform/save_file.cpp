#include "headrace/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <system_error>
#include <thread>
#include <vector>

#include "headrace/error.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

void require_system_success(bool succeeded) {
  if (!succeeded) {
    throw std::system_error(errno, std::generic_category());
  }
}

class Descriptor {
 public:
  /// Throws for the -1 of a call that has failed.
  explicit Descriptor(int number) : number_(number) { require_system_success(number >= 0); }

  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  ~Descriptor() { close(number_); }

  int number() const { return number_; }

 private:
  int number_;
};

/// A file in a folder of its own, so that nobody can open it before it has its permissions.
class Draft {
 public:
  explicit Draft(const fs::path& parent)
      : folder_((parent / ".headrace-XXXXXX").string()), path_(fs::path(folder_) / "draft") {
    require_system_success(mkdtemp(folder_.data()) != nullptr);
    folder_.copy(path_.data(), folder_.size());
  }

  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  ~Draft() {
    unlink(path_.c_str());
    rmdir(folder_.c_str());
  }

  const std::string& path() const { return path_; }

 private:
  std::string folder_;
  std::string path_;
};

/// While it lives, a pipe that has lost its reader gives this thread an error, and not a signal.
class BlockedPipeSignal {
 public:
  BlockedPipeSignal() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
  }

  BlockedPipeSignal(const BlockedPipeSignal&) = delete;
  BlockedPipeSignal& operator=(const BlockedPipeSignal&) = delete;

  ~BlockedPipeSignal() {
    const timespec no_time{};
    sigtimedwait(&pipe_, nullptr, &no_time);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t pipe_{};
  sigset_t before_{};
};

void pour(const Descriptor& source, const Descriptor& target) {
  const BlockedPipeSignal blocked;
  std::vector<char> piece(std::size_t{1} << 20);

  while (const ssize_t count = read(source.number(), piece.data(), piece.size())) {
    require_system_success(count > 0);
    for (ssize_t done = 0; done < count;) {
      const ssize_t written = write(target.number(), piece.data() + done, count - done);
      require_system_success(written >= 0);
      done += written;
    }
  }
}

/// A reader that was started alongside may be a moment late, but one that never comes must not hang
/// the caller.
int open_pipe_or_device(const fs::path& path) {
  using namespace std::chrono_literals;

  for (auto waited = 0ms;; waited += 10ms) {
    const int number = open(path.c_str(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (number >= 0) {
      fcntl(number, F_SETFL, 0);
    }
    if (number >= 0 || errno != ENXIO) {
      return number;
    }
    if (waited >= 2s) {
      throw std::system_error(ENXIO, std::generic_category(),
                              "it is not a regular file, and nothing reads from it");
    }
    std::this_thread::sleep_for(10ms);
  }
}

/// The room is claimed first, so that a full disk leaves the old contents.
void overwrite(const fs::path& path, const Descriptor& source, off_t size) {
  const Descriptor target(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  require_system_success(size == 0 ||
                         fallocate(target.number(), FALLOC_FL_KEEP_SIZE, 0, size) == 0 ||
                         errno == EOPNOTSUPP);

  pour(source, target);
  require_system_success(ftruncate(target.number(), size) == 0 && fsync(target.number()) == 0);
}

/// Access control lists are among them. Those that this user may not set are left out.
void copy_extended_attributes(const fs::path& path, const Descriptor& target) {
  // Linux allows no more, of names or of one value.
  constexpr std::size_t most_bytes = std::size_t{64} << 10;
  std::vector<char> names(most_bytes);
  std::vector<char> value(most_bytes);

  const ssize_t end = listxattr(path.c_str(), names.data(), names.size());
  for (ssize_t start = 0; start < end;
       start += static_cast<ssize_t>(std::strlen(&names[start])) + 1) {
    const ssize_t size = getxattr(path.c_str(), &names[start], value.data(), value.size());
    if (size >= 0) {
      fsetxattr(target.number(), &names[start], value.data(), size, 0);
    }
  }
}

/// Where the links lead, also if there is no file yet.
fs::path end_of_links(fs::path path) {
  while (fs::is_symlink(path)) {
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

}  // namespace

void save_file(const fs::path& path, const std::function<void(const fs::path& draft)>& write) {
  // This also refuses links that form a cycle.
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  require_system_success(exists || errno == ENOENT);

  if (exists && !S_ISREG(old.st_mode)) {
    const Descriptor target(open_pipe_or_device(path));
    const Draft draft(fs::temp_directory_path());
    write(draft.path());
    pour(Descriptor(open(draft.path().c_str(), O_RDONLY | O_CLOEXEC)), target);
    return;
  }

  const fs::path target = end_of_links(path);
  const Draft draft(target.parent_path());
  write(draft.path());
  const Descriptor written(open(draft.path().c_str(), O_RDONLY | O_CLOEXEC));

  if (exists) {
    struct stat fresh = {};
    require_system_success(fstat(written.number(), &fresh) == 0);

    const bool has_same_owner = fresh.st_uid == old.st_uid && fresh.st_gid == old.st_gid;
    if (!has_same_owner && fchown(written.number(), old.st_uid, old.st_gid) != 0) {
      overwrite(target, written, fresh.st_size);
      return;
    }
    copy_extended_attributes(target, written);
    fchmod(written.number(), old.st_mode);
  }

  require_system_success(fsync(written.number()) == 0 &&
                         rename(draft.path().c_str(), target.c_str()) == 0);
}

void save_text(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  try {
    save_file(path, [&](const fs::path& draft) {
      std::ofstream file(draft);
      write(file);
      file.close();
      require_system_success(!file.fail());
    });
  } catch (const std::system_error& error) {
    throw Error(fmt::format("cannot write '{}': {}", path.string(), error.what()));
  }
}

}  // namespace headrace
