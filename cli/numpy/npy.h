#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "headrace/tensor.h"

namespace headrace::cli {

/// Copies the array out of the bytes of a `.npy` file. One in Fortran order keeps that order, by
/// its strides. Throws `InputError`.
Tensor decode_npy(std::string_view bytes);

/// The same for a file. It throws `ModelError` for one that cannot be read.
Tensor read_npy(const std::filesystem::path& path);

/// The bytes of a `.npy` file that holds a contiguous tensor.
std::string encode_npy(const Tensor& tensor);

}  // namespace headrace::cli
