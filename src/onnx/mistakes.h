#pragma once

#include <optional>
#include <string_view>

namespace headrace::onnx {

bool is_git_lfs_pointer(std::string_view bytes);

/// For bytes that failed to parse: what they are instead, such as "it is an HTML page", if they are
/// one of the things that people take for an ONNX file.
std::optional<std::string_view> name_mistake(std::string_view bytes);

}  // namespace headrace::onnx
