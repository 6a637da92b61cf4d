#include "onnx/tensor_reader.h"

#include <charconv>
#include <cstring>
#include <map>
#include <span>
#include <utility>

#include "base/data_types.h"
#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"
#include "base/memory.h"
#include "onnx/schema.h"
#include "onnx/wire.h"

namespace headrace::onnx {
namespace {

/// A `TensorProto` without its typed fields, which cannot be read until the type is known.
struct Header {
  Layout layout;
  std::optional<std::string_view> raw_data;
  bool is_external = false;
  std::map<std::string, std::string> external_data;
};

Header read_header(std::string_view bytes) {
  Header header;
  Shape shape;
  std::int64_t type_number = 0;

  for (Message message(bytes); const auto field = message.next();) {
    switch (field->number<TensorField>()) {
      case TensorField::dims:
        field->for_each_number(WireType::varint, [&](std::uint64_t size) {
          shape.push_back(static_cast<std::int64_t>(size));
        });
        break;
      case TensorField::data_type:
        type_number = field->integer();
        break;
      case TensorField::segment:
        fail<UnsupportedError>("tensors stored in segments are not supported");
      case TensorField::raw_data:
        header.raw_data = field->bytes();
        break;
      case TensorField::external_data:
        header.external_data[find_text(field->bytes(), EntryField::key)] =
            find_text(field->bytes(), EntryField::value);
        break;
      case TensorField::data_location:
        header.is_external = field->integer() != 0;
        break;
      default:
        break;
    }
  }

  try {
    header.layout = Layout::dense(data_type_from_onnx(type_number), shape);
  } catch (const InputError& error) {
    throw ModelError(error.what());
  }
  return header;
}

Tensor allocate(const Layout& layout) {
  const std::shared_ptr<void> memory = allocate_pages(layout.byte_count());
  return {layout.dtype, layout.shape, layout.strides, memory.get(), memory};
}

/// Raw data is a stream of bits, in which the first element has the first byte's low bits.
std::size_t stored_bytes(const Layout& layout) {
  const std::size_t bits = bits_of(layout.dtype);
  const std::size_t count = layout.byte_count();
  return bits >= 8 ? count : count / 8 * bits + (count % 8 * bits + 7) / 8;
}

/// Gives each element its own byte, in place, and so from the last to the first.
void unpack(const Layout& layout, std::byte* data) {
  const std::size_t bits = bits_of(layout.dtype);
  if (bits >= 8) {
    return;
  }

  const std::byte mask = ~(std::byte{0xff} << bits);
  for (std::size_t index = layout.byte_count(); index-- > 0;) {
    const std::byte* first = data + index * bits / 8;
    const std::size_t shift = index * bits % 8;
    const std::byte high = shift + bits > 8 ? first[1] << (8 - shift) : std::byte{0};
    data[index] = ((first[0] >> shift) | high) & mask;
  }
}

void check_byte_count(const Layout& layout, std::size_t byte_count) {
  if (byte_count != stored_bytes(layout)) {
    fail<ModelError>("{} takes {} bytes, but the data has {}", to_string(layout),
                     stored_bytes(layout), byte_count);
  }
}

Tensor copy_raw(const Layout& layout, const Extent& extent, Storage& storage) {
  check_byte_count(layout, extent.size);

  Tensor tensor = allocate(layout);
  auto* data = static_cast<std::byte*>(tensor.data());
  storage.copy(extent, data);
  unpack(layout, data);
  normalize_booleans(tensor);
  return tensor;
}

std::size_t external_number(const Header& header, const std::string& key, std::size_t fallback) {
  const auto found = header.external_data.find(key);
  if (found == header.external_data.end()) {
    return fallback;
  }

  const std::string& text = found->second;
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail<ModelError>("the {} of its external data is '{}', not a count of bytes", key, text);
  }
  return number;
}

Extent find_external(const Header& header, Storage& storage) {
  const auto location = header.external_data.find("location");
  if (location == header.external_data.end()) {
    fail<ModelError>("its external data has no location");
  }

  // Some writers give a length of 0 for one that follows from the shape.
  const std::size_t length = external_number(header, "length", 0);
  return storage.external(location->second, external_number(header, "offset", 0),
                          length == 0 ? stored_bytes(header.layout) : length);
}

struct TypedField {
  TensorField number;
  WireType element_type;
};

/// The repeated field that holds elements of this type. Each element is the low bytes of a number.
TypedField typed_field_of(DataType dtype) {
  switch (dtype) {
    case DataType::float32:
      return {TensorField::float_data, WireType::fixed32};
    case DataType::float64:
      return {TensorField::double_data, WireType::fixed64};
    case DataType::int64:
      return {TensorField::int64_data, WireType::varint};
    case DataType::uint32:
    case DataType::uint64:
      return {TensorField::uint64_data, WireType::varint};
    default:
      return {TensorField::int32_data, WireType::varint};
  }
}

template <class Visitor>
void for_each_element(std::string_view bytes, DataType dtype, const Visitor& visitor) {
  const TypedField typed = typed_field_of(dtype);
  for (Message message(bytes); const auto field = message.next();) {
    if (field->number<TensorField>() == typed.number) {
      field->for_each_number(typed.element_type, visitor);
    }
  }
}

/// The elements of `float_data` or `double_data`, whose packed runs are the same as raw data.
Tensor copy_floats(const Layout& layout, std::string_view bytes, Storage& storage) {
  const TypedField typed = typed_field_of(layout.dtype);
  const std::size_t element_size = size_of(layout.dtype);

  const auto for_each_run = [&](const auto& visit) {
    for (Message message(bytes); const auto field = message.next();) {
      if (field->number<TensorField>() == typed.number) {
        visit(*field, field->has_bytes() ? field->bytes().size() : element_size);
      }
    }
  };

  std::size_t count = 0;
  for_each_run([&](const Field& /*run*/, std::size_t run_bytes) {
    if (run_bytes % element_size != 0) {
      fail<ModelError>("its data ends inside a number");
    }
    count += run_bytes / element_size;
  });
  if (std::cmp_not_equal(count, layout.element_count())) {
    fail<ModelError>("{} has {} elements, but the data has {}", to_string(layout),
                     layout.element_count(), count);
  }

  Tensor tensor = allocate(layout);
  auto* position = static_cast<std::byte*>(tensor.data());

  for_each_run([&](const Field& run, std::size_t run_bytes) {
    if (run.has_bytes()) {
      storage.copy(storage.inside(run.bytes()), position);
    } else {
      run.for_each_number(typed.element_type,
                          [&](std::uint64_t bits) { std::memcpy(position, &bits, element_size); });
    }
    position += run_bytes;
  });
  return tensor;
}

Tensor copy_typed(const Layout& layout, std::string_view bytes) {
  // Counting first keeps a false shape from allocating more than the file could fill.
  std::int64_t count = 0;
  for_each_element(bytes, layout.dtype, [&](std::uint64_t /*bits*/) { ++count; });

  // Only elements that divide a byte share a number.
  const bool is_packed = bits_of(layout.dtype) <= 4;
  if (is_packed) {
    check_byte_count(layout, count);
  } else if (count != layout.element_count()) {
    fail<ModelError>("{} has {} elements, but the data has {}", to_string(layout),
                     layout.element_count(), count);
  }

  Tensor tensor = allocate(layout);
  auto* position = static_cast<std::byte*>(tensor.data());
  const std::size_t element_size = size_of(layout.dtype);

  for_each_element(bytes, layout.dtype, [&](std::uint64_t bits) {
    if (layout.dtype == DataType::boolean) {
      bits = bits == 0 ? 0 : 1;
    }
    std::memcpy(position, &bits, element_size);
    position += element_size;
  });
  if (is_packed) {
    unpack(layout, static_cast<std::byte*>(tensor.data()));
  }
  return tensor;
}

/// Smaller ones would save little, and rules may want to see them. Each row must begin a byte.
bool is_worth_keeping_packed(const Layout& layout) {
  constexpr std::int64_t fewest_elements = 4096;
  const auto bits = static_cast<std::int64_t>(bits_of(layout.dtype));
  return bits <= 4 && layout.element_count() > fewest_elements &&
         layout.shape.back() % (8 / bits) == 0;
}

}  // namespace

Tensor read_tensor_message(std::string_view bytes, Storage& storage, DataType* packed_type) {
  Header header = read_header(bytes);
  if (packed_type != nullptr && is_worth_keeping_packed(header.layout)) {
    *packed_type = header.layout.dtype;
    header.layout.shape.back() /= static_cast<std::int64_t>(8 / bits_of(*packed_type));
    header.layout = Layout::dense(DataType::uint8, header.layout.shape);
  }

  if (header.is_external) {
    return copy_raw(header.layout, find_external(header, storage), storage);
  }
  if (header.raw_data) {
    return copy_raw(header.layout, storage.inside(*header.raw_data), storage);
  }
  return typed_field_of(header.layout.dtype).element_type == WireType::varint
             ? copy_typed(header.layout, bytes)
             : copy_floats(header.layout, bytes, storage);
}

}  // namespace headrace::onnx
