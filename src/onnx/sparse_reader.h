#pragma once

#include <string_view>

#include "headrace/tensor.h"
#include "onnx/storage.h"

namespace headrace::onnx {

/// The dense tensor that a `SparseTensorProto` stands for. It must lie in `storage`.
Tensor read_sparse_tensor_message(std::string_view bytes, Storage& storage);

}  // namespace headrace::onnx
