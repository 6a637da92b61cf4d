#include "onnx/data_location.h"

#include <algorithm>
#include <vector>

#include "base/errors.h"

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

/// The folder that each link leads into, on the way from an absolute path to its file.
std::vector<fs::path> folders_linked_into(fs::path path) {
  // As many as Linux follows.
  constexpr std::size_t most_links = 40;
  std::vector<fs::path> folders;

  for (std::error_code error; folders.size() < most_links;) {
    const fs::path next = fs::read_symlink(path, error);
    if (error) {
      break;
    }
    folders.push_back(follow_links((path.parent_path() / next).parent_path()));
    path = folders.back() / next.filename();
  }
  return folders;
}

/// Whether it is `blobs/<2 hex digits>`.
bool is_shard_of_blobs(const fs::path& folder) {
  const std::string name = folder.filename().string();
  return name.size() == 2 && name.find_first_not_of("0123456789abcdef") == std::string::npos &&
         folder.parent_path().filename() == "blobs";
}

/// In Hugging Face's cache, a file links to `<cache>/<repository>/blobs/<name>`. A large one links
/// on from there to `<cache>/blobs/<2 hex digits>/<name>`, which all repositories share.
bool is_in_same_cache(const fs::path& model, const fs::path& data, const fs::path& target_folder) {
  const std::vector<fs::path> data_folders = folders_linked_into(data);

  return std::ranges::any_of(folders_linked_into(model), [&](const fs::path& folder) {
    const auto is_in_store = [&](const fs::path& store) {
      return is_shard_of_blobs(target_folder) && target_folder.parent_path() == store;
    };

    if (is_shard_of_blobs(folder)) {
      return is_in_store(folder.parent_path());
    }
    return folder.filename() == "blobs" && std::ranges::contains(data_folders, folder) &&
           (target_folder == folder || is_in_store(folder.parent_path().parent_path() / "blobs"));
  });
}

}  // namespace

fs::path find_data_file(const fs::path& model, const std::string& location) {
  const fs::path absolute = fs::absolute(model);
  const fs::path folder = follow_links(absolute.parent_path());
  fs::path path = folder / location;
  const fs::path target = follow_links(path);

  const bool is_named_inside =
      !location.contains('\0') && is_inside(path.lexically_normal(), folder);

  if (!is_named_inside ||
      !(is_inside(target, folder) || is_inside(target, follow_links(model).parent_path()) ||
        is_in_same_cache(absolute, path, target.parent_path()))) {
    fail<ModelError>("its data file '{}' lies outside the model's folder", location);
  }
  return path;
}

}  // namespace headrace::onnx
