#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace headrace::ort {

/// Of Headrace's `libonnxruntime.so.1`. Throws `UnsupportedError` if this build has none.
std::filesystem::path library_path();

/// Becomes the program, which is looked for on the path, with those variables added to its
/// environment. It and its children get Headrace's library for any libonnxruntime that they load.
/// Throws `InputError` if it cannot be started.
[[noreturn]] void run_with_library(const std::vector<std::string>& command,
                                   std::map<std::string, std::string> variables);

}  // namespace headrace::ort
