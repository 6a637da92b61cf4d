#pragma once

#include <vector>

#include "c_api/slots.h"
#include "headrace/tensor.h"
#include "headrace/value_info.h"

struct OrtTensorTypeAndShapeInfo {
  ONNXTensorElementDataType element_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  bool has_shape = false;

  /// -1 for a size that is open. Each has a name, which may be empty.
  std::vector<std::int64_t> sizes;
  std::vector<std::string> names;
};

struct OrtSequenceTypeInfo {
  std::shared_ptr<const OrtTypeInfo> item;
};

struct OrtOptionalTypeInfo {
  std::shared_ptr<const OrtTypeInfo> item;
};

struct OrtMapTypeInfo {
  ONNXTensorElementDataType key_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  std::shared_ptr<const OrtTypeInfo> item;
};

struct OrtTypeInfo {
  ONNXType kind = ONNX_TYPE_UNKNOWN;

  /// The one that `kind` names.
  OrtTensorTypeAndShapeInfo tensor{};
  OrtSequenceTypeInfo sequence{};
  OrtMapTypeInfo map{};
  OrtOptionalTypeInfo optional{};
};

namespace headrace::c_api {

/// Both have ONNX's numbers.
inline ONNXTensorElementDataType to_element_type(DataType dtype) {
  return static_cast<ONNXTensorElementDataType>(dtype);
}

OrtTypeInfo describe(const ValueInfo& value);
OrtTypeInfo describe(const Tensor& value);

}  // namespace headrace::c_api
