#pragma once

#include <filesystem>

#include "headrace/tensor.h"

namespace headrace::cli {

/// Reads the arrays of a `.npz` file, compressed or not. Throws `InputError`.
TensorMap read_npz(const std::filesystem::path& path);

/// Writes contiguous tensors. A file that is already there is replaced only by a complete one.
void write_npz(const std::filesystem::path& path, const TensorMap& tensors);

}  // namespace headrace::cli
