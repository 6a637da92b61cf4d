#pragma once

#include <string_view>

#include "headrace/tensor.h"
#include "onnx/storage.h"

namespace headrace::onnx {

/// Copies a `TensorProto`, which must lie in `storage`, into memory of its own. Throws
/// `UnsupportedError` for a valid tensor that a `Tensor` cannot hold.
Tensor read_tensor_message(std::string_view bytes, Storage& storage);

}  // namespace headrace::onnx
