#include "onnx/tensor_reader.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <map>
#include <span>

#include "base/data_types.h"
#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"
#include "base/memory.h"
#include "base/strings.h"
#include "onnx/schema.h"
#include "onnx/wire.h"

namespace headrace::onnx {
namespace {

/// A `TensorProto` without its typed fields, which cannot be read until the type is known.
struct Header {
  Layout layout;
  std::optional<std::string_view> raw_data{};
  bool is_external = false;
  std::map<std::string, std::string> external_data{};
};

Layout read_layout(std::string_view bytes, auto dims, DataType dtype) {
  Shape shape;
  for_each_number(bytes, dims, WireType::varint, [&](std::int64_t size) { shape.push_back(size); });

  try {
    return Layout::dense(dtype, shape);
  } catch (const InputError& error) {
    throw ModelError(error.what());
  }
}

Header read_header(std::string_view bytes) {
  if (find_field(bytes, TensorField::segment)) {
    fail<UnsupportedError>("tensors stored in segments are not supported");
  }

  const DataType dtype =
      data_type_from_onnx(value_of(bytes, TensorField::data_type, &Field::integer));
  Header header{.layout = read_layout(bytes, TensorField::dims, dtype),
                .is_external = value_of(bytes, TensorField::data_location, &Field::integer) != 0};

  for_each_field(bytes, TensorField::raw_data,
                 [&](const Field& data) { header.raw_data = data.bytes(); });
  for_each_field(bytes, TensorField::external_data, [&](const Field& entry) {
    header.external_data[find_text(entry.bytes(), EntryField::key)] =
        find_text(entry.bytes(), EntryField::value);
  });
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

void check_element_count(const Layout& layout, std::int64_t count) {
  if (count != layout.element_count()) {
    fail<ModelError>("{} has {} elements, but the data has {}", to_string(layout),
                     layout.element_count(), count);
  }
}

/// The elements of `float_data` or `double_data`, whose packed runs are the same as raw data.
Tensor copy_floats(const Layout& layout, std::string_view bytes, Storage& storage) {
  const TypedField typed = typed_field_of(layout.dtype);
  const std::size_t element_size = size_of(layout.dtype);

  const auto for_each_run = [&](const auto& visit) {
    for_each_field(bytes, typed.number, [&](const Field& run) {
      visit(run, run.has_bytes() ? run.bytes().size() : element_size);
    });
  };

  std::size_t count = 0;
  for_each_run([&](const Field& /*run*/, std::size_t run_bytes) {
    if (run_bytes % element_size != 0) {
      fail<ModelError>("its data ends inside a number");
    }
    count += run_bytes / element_size;
  });
  check_element_count(layout, static_cast<std::int64_t>(count));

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
  const TensorField number = typed_field_of(layout.dtype).number;
  // Counting first keeps a false shape from allocating more than the file could fill.
  std::int64_t count = 0;
  for_each_number(bytes, number, WireType::varint, [&](std::uint64_t /*bits*/) { ++count; });

  // Only elements that divide a byte share a number.
  const bool is_packed = bits_of(layout.dtype) <= 4;
  if (is_packed) {
    check_byte_count(layout, count);
  } else {
    check_element_count(layout, count);
  }

  Tensor tensor = allocate(layout);
  auto* position = static_cast<std::byte*>(tensor.data());
  const std::size_t element_size = size_of(layout.dtype);

  for_each_number(bytes, number, WireType::varint, [&](std::uint64_t bits) {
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

Tensor copy_strings(const Header& header, std::string_view bytes) {
  if (header.is_external || header.raw_data) {
    fail<ModelError>("strings cannot be stored as raw or external data");
  }

  std::vector<std::string> strings;
  for_each_field(bytes, TensorField::string_data,
                 [&](const Field& field) { strings.push_back(field.text()); });
  check_element_count(header.layout, std::ssize(strings));
  return Tensor::from(strings, header.layout.shape);
}

/// Smaller ones would save little, and rules may want to see them. Each row must begin a byte.
bool is_worth_keeping_packed(const Layout& layout) {
  constexpr std::int64_t fewest_elements = 4096;
  const auto bits = static_cast<std::int64_t>(bits_of(layout.dtype));
  return bits <= 4 && layout.element_count() > fewest_elements &&
         layout.shape.back() % (8 / bits) == 0;
}

/// Each value's position in row-major order. The indices are those, or a row of coordinates each.
std::vector<std::int64_t> find_positions(const Tensor& indices, std::int64_t count,
                                         const Layout& dense) {
  const bool is_flat = indices.shape() == Shape{count};
  if (!is_signed_integer(indices.dtype()) ||
      (!is_flat && indices.shape() != Shape{count, std::ssize(dense.shape)})) {
    fail<ModelError>("indices of {}{} do not fit {} values in {}", indices.dtype(),
                     to_string(indices.shape()), count, to_string(dense));
  }

  const Shape sizes = is_flat ? Shape{dense.element_count()} : dense.shape;
  const std::vector<std::int64_t> coordinates = read_integers(indices);
  auto coordinate = coordinates.begin();

  std::vector<std::int64_t> positions(count);
  for (std::int64_t& position : positions) {
    for (const std::int64_t size : sizes) {
      if (*coordinate < 0 || *coordinate >= size) {
        fail<ModelError>("the index {} lies outside {}", *coordinate, to_string(dense));
      }
      position = position * size + *coordinate++;
    }
  }

  std::vector<std::int64_t> sorted = positions;
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    fail<ModelError>("element {} is given twice", *twice);
  }
  return positions;
}

}  // namespace

Tensor read_tensor_message(std::string_view bytes, Storage& storage, DataType* packed_type) {
  Header header = read_header(bytes);
  if (header.layout.dtype == DataType::string) {
    return copy_strings(header, bytes);
  }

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

Tensor read_sparse_tensor_message(std::string_view bytes, Storage& storage) {
  const auto read_part = [&](SparseTensorField number, std::string_view name) {
    const std::optional<Field> field = find_field(bytes, number);
    if (!field) {
      fail<ModelError>("the sparse tensor has no {}", name);
    }
    return read_tensor_message(field->bytes(), storage);
  };

  const Tensor values = read_part(SparseTensorField::values, "values");
  const Layout layout = read_layout(bytes, SparseTensorField::dims, values.dtype());

  const std::int64_t count = values.element_count();
  const std::vector<std::int64_t> positions =
      count == 0 ? std::vector<std::int64_t>()
                 : find_positions(read_part(SparseTensorField::indices, "indices"), count, layout);

  Tensor dense = allocate(layout);
  auto* elements = static_cast<std::byte*>(dense.data());
  std::fill_n(elements, layout.byte_count(), std::byte());

  const std::size_t size = size_of(layout.dtype);
  for (std::size_t index = 0; index < positions.size(); ++index) {
    std::copy_n(static_cast<const std::byte*>(values.data()) + index * size, size,
                elements + positions[index] * size);
  }
  return with_own_text(dense);
}

}  // namespace headrace::onnx
