#pragma once

#include <string_view>

#include "headrace/tensor.h"
#include "onnx/storage.h"

namespace headrace::onnx {

/// Copies a `TensorProto`, which must lie in `storage`, into memory of its own. Throws
/// `UnsupportedError` for a valid tensor that a `Tensor` cannot hold.
///
/// Given a `packed_type`, it may leave elements that share bytes as they are. It then sets that to
/// their type, and returns the bytes as `packed_type_attribute` describes.
Tensor read_tensor_message(std::string_view bytes, Storage& storage,
                           DataType* packed_type = nullptr);

/// The dense tensor that a `SparseTensorProto` stands for. It too must lie in `storage`.
Tensor read_sparse_tensor_message(std::string_view bytes, Storage& storage);

}  // namespace headrace::onnx
