#include "c_api/tensors.h"

#include <algorithm>
#include <array>

#include "c_api/memory.h"
#include "c_api/types.h"
#include "headrace/text.h"

namespace headrace::c_api {
namespace {

/// ONNX Runtime packs several elements of these into a byte, where Headrace's tensors hold one.
void refuse_packed(DataType dtype) {
  constexpr std::array packed = {DataType::uint4,        DataType::int4, DataType::float4_e2m1fn,
                                 DataType::uint2,        DataType::int2, DataType::float6_e2m3fn,
                                 DataType::float6_e3m2fn};

  if (std::ranges::contains(packed, dtype)) {
    refuse(ort::StatusCode::not_implemented, "inputs and outputs of {} are not supported",
           name_of(dtype));
  }
}

/// A tensor with no elements yet, which has checked the sizes.
Tensor outline(const std::int64_t* sizes, std::size_t rank, ONNXTensorElementDataType type) {
  const auto dtype = static_cast<DataType>(type);
  if (to_element_type(dtype) != type) {
    refuse_argument("{} is not an element type", static_cast<int>(type));
  }
  refuse_packed(dtype);

  const std::span shape = list_at(sizes, rank);
  return Tensor::view(dtype, {shape.begin(), shape.end()}, nullptr);
}

Tensor placed_at(const Tensor& outline, void* data, std::shared_ptr<void> owner = nullptr) {
  return {outline.dtype(), outline.shape(), outline.strides(), data, std::move(owner)};
}

Tensor empty_strings_like(const Tensor& outline) {
  auto strings = std::make_shared<MutableStrings>();
  strings->texts.resize(outline.element_count());
  strings->views.resize(outline.element_count());

  void* data = strings->views.data();
  return placed_at(outline, data, std::move(strings));
}

Tensor allocate_tensor(OrtAllocator& allocator, const Tensor& outline) {
  if (const OrtMemoryInfo* info = allocator.Info(&allocator)) {
    require_cpu(*info);
  }
  if (outline.dtype() == DataType::string) {
    return empty_strings_like(outline);
  }

  Allocated<void> memory = allocate_bytes(lasting(allocator), byte_count(outline));
  void* data = memory.get();
  return placed_at(outline, data, std::move(memory));
}

Tensor view_callers_memory(const Tensor& outline, void* data, std::size_t bytes) {
  if (outline.dtype() == DataType::string) {
    refuse_argument("strings cannot lie in the caller's memory");
  }
  if (bytes < byte_count(outline)) {
    refuse_argument("{} needs {} bytes, but got {}", format_type(outline), byte_count(outline),
                    bytes);
  }
  return placed_at(outline, list_at(static_cast<std::byte*>(data), byte_count(outline)).data());
}

void* numbers_in(const OrtValue& value) {
  const Tensor& array = array_in(value);
  if (array.dtype() == DataType::string) {
    refuse_argument("the elements of strings are reached through the functions for strings");
  }
  return array.data();
}

void* element_at(const OrtValue& value, std::span<const std::int64_t> position) {
  const Tensor& array = array_in(value);
  if (position.size() != array.shape().size()) {
    refuse_argument("{} has no element of {} indices", format_type(array), position.size());
  }

  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < position.size(); ++axis) {
    if (position[axis] < 0 || position[axis] >= array.shape()[axis]) {
      refuse_argument("{} has no index {} along axis {}", format_type(array), position[axis], axis);
    }
    offset = offset * array.shape()[axis] + position[axis];
  }
  return static_cast<std::byte*>(numbers_in(value)) + offset * size_of(array.dtype());
}

void fill_creation_slots(OrtApi& api) {
  fill(api.CreateTensorAsOrtValue, [](OrtAllocator& allocator, const std::int64_t* sizes,
                                      std::size_t rank, ONNXTensorElementDataType type) {
    return std::make_unique<OrtValue>(
        OrtValue{allocate_tensor(allocator, outline(sizes, rank, type))});
  });

  fill(api.CreateTensorWithDataAsOrtValue,
       [](const OrtMemoryInfo& info, void* data, std::size_t bytes, const std::int64_t* sizes,
          std::size_t rank, ONNXTensorElementDataType type) {
         require_cpu(info);
         return std::make_unique<OrtValue>(
             OrtValue{view_callers_memory(outline(sizes, rank, type), data, bytes)});
       });

  fill(api.CreateTensorWithDataAndDeleterAsOrtValue,
       [](OrtAllocator& deleter, void* data, std::size_t bytes, const std::int64_t* sizes,
          std::size_t rank, ONNXTensorElementDataType type) {
         // The memory stays the client's if this fails.
         const Tensor view = view_callers_memory(outline(sizes, rank, type), data, bytes);
         auto value = std::make_unique<OrtValue>();
         auto owner = std::make_shared<Allocated<void>>();

         *owner = {data, {&lasting(deleter)}};
         value->content = placed_at(view, data, std::move(owner));
         return value;
       });
  fill_release(api.ReleaseValue);
}

void fill_inspection_slots(OrtApi& api) {
  fill(api.HasValue, [](const OrtValue& value) { return !value.content.is_none(); });
  fill(api.IsTensor, [](const OrtValue& value) { return value.content.is_array(); });
  fill(api.IsSparseTensor, [](const OrtValue& /*value*/) { return false; });

  fill(api.GetValueType, [](const OrtValue& value) {
    return value.content.is_array() ? ONNX_TYPE_TENSOR : describe(value.content).kind;
  });
  fill(api.GetTypeInfo, [](const OrtValue& value) {
    return std::make_unique<OrtTypeInfo>(describe(value.content));
  });
  fill(api.GetTensorTypeAndShape, [](const OrtValue& value) {
    return std::make_unique<OrtTensorTypeAndShapeInfo>(describe(array_in(value)).tensor);
  });
  fill(api.GetTensorElementTypeAndShapeDataReference,
       [](const OrtValue& value, ONNXTensorElementDataType& type, const std::int64_t*& sizes) {
         const Tensor& array = array_in(value);
         type = to_element_type(array.dtype());
         sizes = array.shape().empty() ? nullptr : array.shape().data();
         return array.shape().size();
       });

  fill(api.GetTensorMemoryInfo, [](const OrtValue& /*value*/) { return &cpu_memory(); });
}

}  // namespace

OrtValue to_value(Tensor content) {
  refuse_packed(content.dtype());
  if (!content.is_array() || content.dtype() != DataType::string) {
    return {std::move(content)};
  }

  OrtValue value{empty_strings_like(content)};
  copy_into(value.content, content);
  return value;
}

const Tensor& array_in(const OrtValue& value) {
  if (!value.content.is_array()) {
    refuse_argument("expected a tensor, but got {}", format_type(value.content));
  }
  return value.content;
}

std::size_t byte_count(const Tensor& array) {
  return array.element_count() * size_of(array.dtype());
}

void copy_into(const Tensor& target, const Tensor& source) {
  if (source.dtype() != DataType::string) {
    std::copy_n(static_cast<const std::byte*>(source.data()), byte_count(source),
                static_cast<std::byte*>(target.data()));
    return;
  }

  std::size_t index = 0;
  for (const std::string_view text : source.values<std::string_view>()) {
    set_string(target, index++, std::string(text));
  }
}

void set_string(const Tensor& strings, std::size_t index, std::string text) {
  auto& storage = *static_cast<MutableStrings*>(strings.owner().get());
  storage.views[index] = storage.texts[index] = std::move(text);
}

void fill_tensor_slots(OrtApi& api) {
  fill_creation_slots(api);
  fill_inspection_slots(api);

  fill(api.GetTensorMutableData, [](OrtValue& value) { return numbers_in(value); });
  fill(api.GetTensorData, [](const OrtValue& value) { return numbers_in(value); });
  fill(api.TensorAt, [](OrtValue& value, const std::int64_t* position, std::size_t rank) {
    return element_at(value, list_at(position, rank));
  });
}

}  // namespace headrace::c_api
