#pragma once

#include <filesystem>
#include <string>

namespace headrace::onnx {

/// The path of a model's external data file. Throws `ModelError` if the location, or a link on its
/// way, leads to a file that is not the model's to read.
std::filesystem::path find_data_file(const std::filesystem::path& model,
                                     const std::string& location);

}  // namespace headrace::onnx
