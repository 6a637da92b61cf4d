#include <algorithm>

#include "c_api/tensors.h"

// Tensors of strings. Text that a client reads has no zero at its end.

namespace headrace::c_api {
namespace {

std::span<std::string_view> strings_in(const OrtValue& value) {
  return array_in(value).values<std::string_view>();
}

const std::string_view& string_at(const OrtValue& value, std::size_t index) {
  const std::span strings = strings_in(value);
  if (index >= strings.size()) {
    refuse_argument("there is no string {}, of {}", index, strings.size());
  }
  return strings[index];
}

std::size_t total_length(const OrtValue& value) {
  std::size_t length = 0;
  for (const std::string_view text : strings_in(value)) {
    length += text.size();
  }
  return length;
}

char* buffer_for(std::size_t length, void* buffer, std::size_t room) {
  if (room < length) {
    refuse(ort::StatusCode::fail, "the text needs {} bytes, but got {}", length, room);
  }
  return list_at(static_cast<char*>(buffer), length).data();
}

void require_count(const OrtValue& value, std::size_t count) {
  if (count != strings_in(value).size()) {
    refuse_argument("the tensor has {} strings, not {}", strings_in(value).size(), count);
  }
}

void get_content(const OrtValue& value, void* buffer, std::size_t room,
                 std::span<std::size_t> offsets) {
  require_count(value, offsets.size());
  char* const start = buffer_for(total_length(value), buffer, room);

  std::size_t offset = 0;
  for (std::size_t index = 0; index < offsets.size(); ++index) {
    const std::string_view text = string_at(value, index);
    offsets[index] = offset;
    offset = std::ranges::copy(text, start + offset).out - start;
  }
}

}  // namespace

void fill_string_slots(OrtApi& api) {
  fill(api.FillStringTensor, [](OrtValue& value, const char* const* texts, std::size_t count) {
    require_count(value, count);
    for (std::size_t index = 0; index < count; ++index) {
      set_string(value.content, index, non_null(non_null(texts)[index]));
    }
  });
  fill(api.FillStringTensorElement, [](OrtValue& value, std::string_view text, std::size_t index) {
    string_at(value, index);
    set_string(value.content, index, std::string(text));
  });
  fill(api.GetResizedStringTensorElementBuffer,
       [](OrtValue& value, std::size_t index, std::size_t length) {
         std::string text(string_at(value, index));
         text.resize(length);
         set_string(value.content, index, std::move(text));
         return const_cast<char*>(string_at(value, index).data());
       });

  fill(api.GetTensorSizeInBytes, [](const OrtValue& value) {
    const Tensor& array = array_in(value);
    return array.dtype() == DataType::string ? total_length(value) : byte_count(array);
  });
  fill(api.GetStringTensorDataLength, [](const OrtValue& value) { return total_length(value); });
  fill(api.GetStringTensorContent,
       [](const OrtValue& value, void* buffer, std::size_t room, std::size_t* offsets,
          std::size_t count) { get_content(value, buffer, room, list_at(offsets, count)); });

  fill(api.GetStringTensorElementLength,
       [](const OrtValue& value, std::size_t index) { return string_at(value, index).size(); });
  fill(api.GetStringTensorElement,
       [](const OrtValue& value, std::size_t room, std::size_t index, void* buffer) {
         const std::string_view text = string_at(value, index);
         std::ranges::copy(text, buffer_for(text.size(), buffer, room));
       });
}

}  // namespace headrace::c_api
