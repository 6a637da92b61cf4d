#pragma once

#include <filesystem>
#include <functional>

namespace headrace {

/// Has `write` make a complete file at a private path, and only then gives it to `path`. Throws
/// `std::system_error`, or what `write` throws.
///
/// A file is replaced in one step, and keeps its owner, permissions and extended attributes. Links
/// stay links. A pipe or a device is written to, and so is a file whose owner a new one cannot be
/// given.
void save_file(const std::filesystem::path& path,
               const std::function<void(const std::filesystem::path& draft)>& write);

}  // namespace headrace
