#include "c_api/types.h"

#include <algorithm>

namespace headrace::c_api {
namespace {

OrtTensorTypeAndShapeInfo describe_tensor(const ValueInfo& value) {
  OrtTensorTypeAndShapeInfo info{to_element_type(value.dtype), value.shape.has_value()};

  for (const Dimension& dimension : value.shape.value_or(std::vector<Dimension>())) {
    const auto* size = std::get_if<std::int64_t>(&dimension);
    const auto* name = std::get_if<std::string>(&dimension);
    info.sizes.push_back(size == nullptr ? -1 : *size);
    info.names.push_back(name == nullptr ? "" : *name);
  }
  return info;
}

/// With an open size it is -1, as the header says.
std::size_t count_elements(const OrtTensorTypeAndShapeInfo& info) {
  std::int64_t count = 1;
  for (const std::int64_t size : info.sizes) {
    if (size < 0) {
      return -1;
    }
    if (__builtin_mul_overflow(count, size, &count)) {
      refuse_argument("the shape has too many elements to count");
    }
  }
  return count;
}

void fill_shape_slots(OrtApi& api) {
  using Info = OrtTensorTypeAndShapeInfo;

  fill_create(api.CreateTensorTypeAndShapeInfo);
  fill_release(api.ReleaseTensorTypeAndShapeInfo);

  fill(api.SetTensorElementType,
       [](Info& info, ONNXTensorElementDataType type) { info.element_type = type; });
  fill(api.SetDimensions, [](Info& info, const std::int64_t* sizes, std::size_t rank) {
    const std::span given = list_at(sizes, rank);
    info.sizes.assign(given.begin(), given.end());
    info.names.resize(rank);
    info.has_shape = true;
  });
  fill(api.SetSymbolicDimensions, [](Info& info, const char** names, std::size_t rank) {
    info.sizes.resize(std::max(rank, info.sizes.size()), -1);
    info.names.resize(info.sizes.size());
    std::ranges::transform(list_at(names, rank), info.names.begin(), non_null<const char>);
  });

  fill(api.GetTensorElementType, [](const Info& info) { return info.element_type; });
  fill(api.GetDimensionsCount, [](const Info& info) { return info.sizes.size(); });
  fill(api.GetTensorShapeElementCount, [](const Info& info) { return count_elements(info); });
  fill(api.GetDimensions, [](const Info& info, std::int64_t* sizes, std::size_t room) {
    std::copy_n(info.sizes.begin(), std::min(room, info.sizes.size()),
                list_at(sizes, room).begin());
  });
  fill(api.GetSymbolicDimensions, [](const Info& info, const char** names, std::size_t room) {
    for (std::size_t axis = 0; axis < std::min(room, info.names.size()); ++axis) {
      non_null(names)[axis] = info.names[axis].c_str();
    }
  });
  api.TensorTypeAndShape_HasShape = [](const Info* info) noexcept {
    return info != nullptr && info->has_shape;
  };
}

/// The casts give null for another kind, and what they give belongs to the whole.
template <ONNXType kind, auto part>
constexpr auto cast_to =
    [](const OrtTypeInfo& info) { return info.kind == kind ? &(info.*part) : nullptr; };

template <class Container>
constexpr auto copy_item =
    [](const Container& container) { return std::make_unique<OrtTypeInfo>(*container.item); };

}  // namespace

OrtTypeInfo describe(const ValueInfo& value) {
  OrtTypeInfo info{.kind = ONNX_TYPE_TENSOR, .tensor = describe_tensor(value)};
  const auto as_item = [&] { return std::make_shared<const OrtTypeInfo>(info); };

  if (value.key_type != DataType::undefined) {
    info = {.kind = ONNX_TYPE_MAP, .map = {to_element_type(value.key_type), as_item()}};
  }
  if (value.is_sequence) {
    info = {.kind = ONNX_TYPE_SEQUENCE, .sequence = {as_item()}};
  }
  if (value.is_optional) {
    info = {.kind = ONNX_TYPE_OPTIONAL, .optional = {as_item()}};
  }
  return info;
}

OrtTypeInfo describe(const Tensor& value) {
  if (value.is_none()) {
    return {};
  }

  ValueInfo info{.dtype = value.dtype(), .is_sequence = value.is_sequence()};
  if (value.is_array()) {
    info.shape.emplace(value.shape().begin(), value.shape().end());
  } else if (value.is_map()) {
    info.key_type = value.map_keys().dtype();
    info.is_sequence = value.map_values().shape().size() == 2;
  }
  return describe(info);
}

void fill_type_slots(OrtApi& api) {
  fill_shape_slots(api);

  fill_release(api.ReleaseTypeInfo);
  fill(api.GetOnnxTypeFromTypeInfo, [](const OrtTypeInfo& info) { return info.kind; });
  fill(api.GetDenotationFromTypeInfo, [](const OrtTypeInfo& /*info*/, const char*& denotation) {
    denotation = "";
    return std::size_t{0};
  });

  fill(api.CastTypeInfoToTensorInfo, cast_to<ONNX_TYPE_TENSOR, &OrtTypeInfo::tensor>);
  fill(api.CastTypeInfoToSequenceTypeInfo, cast_to<ONNX_TYPE_SEQUENCE, &OrtTypeInfo::sequence>);
  fill(api.CastTypeInfoToMapTypeInfo, cast_to<ONNX_TYPE_MAP, &OrtTypeInfo::map>);
  fill(api.CastTypeInfoToOptionalTypeInfo, cast_to<ONNX_TYPE_OPTIONAL, &OrtTypeInfo::optional>);

  fill(api.GetSequenceElementType, copy_item<OrtSequenceTypeInfo>);
  fill(api.GetOptionalContainedTypeInfo, copy_item<OrtOptionalTypeInfo>);
  fill(api.GetMapValueType, copy_item<OrtMapTypeInfo>);
  fill(api.GetMapKeyType, [](const OrtMapTypeInfo& map) { return map.key_type; });
}

}  // namespace headrace::c_api
