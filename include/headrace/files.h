#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>

#include "headrace/tensor.h"

// Tensors in NumPy's and ONNX's files, and saving a file safely.

namespace headrace {

/// Copies the array out of the bytes of a `.npy` file. One in Fortran order keeps that order, by
/// its strides. Throws `InputError`.
Tensor decode_npy(std::string_view bytes);

/// The same for a file. It throws `ModelError` for one that cannot be read.
Tensor read_npy(const std::filesystem::path& path);

/// The bytes of a `.npy` file that holds the array, which must be in the CPU's memory.
std::string encode_npy(const Tensor& tensor);

/// Reads a `TensorProto`, as in the `.pb` files of ONNX's test data. Its name may be empty. Throws
/// `ModelError`.
TensorMap::Entry read_onnx_tensor(const std::filesystem::path& path);

/// Has `write` make a complete file at a private path, and only then gives it to `path`. Throws
/// `std::system_error`, or what `write` throws.
///
/// A file is replaced in one step, and keeps its owner, permissions and extended attributes. Links
/// stay links. A pipe or a device is written to, and so is a file whose owner a new one cannot be
/// given.
void save_file(const std::filesystem::path& path,
               const std::function<void(const std::filesystem::path& draft)>& write);

/// The same for what `write` puts on a stream. Throws an `Error` that names the path.
void save_text(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);

}  // namespace headrace
