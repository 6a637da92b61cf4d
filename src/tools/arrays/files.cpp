#include <algorithm>
#include <cstring>
#include <functional>
#include <span>
#include <utility>

#include "base/data_types.h"
#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"
#include "base/memory.h"
#include "headrace/files.h"
#include "headrace/text.h"
#include "onnx/reader.h"
#include "platform/input_file.h"
#include "tools/arrays/elements.h"
#include "tools/arrays/unicode.h"

namespace headrace {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t version_bytes = 2;
constexpr std::size_t data_alignment = 64;

/// NumPy's code for a type, without the byte order. It saves a bfloat16 as two untyped bytes.
std::string type_code(DataType dtype) {
  if (dtype == DataType::boolean) {
    return "b1";
  }
  if (dtype == DataType::bfloat16) {
    return "V2";
  }
  if (is_narrow(dtype)) {
    fail<UnsupportedError>("NumPy's files have no code for {}", dtype);
  }

  const char integer_kind = is_signed_integer(dtype) ? 'i' : 'u';
  return fmt::format("{}{}", is_floating(dtype) ? 'f' : integer_kind, size_of(dtype));
}

DataType parse_type(std::string_view code) {
  if (code.starts_with('O')) {
    fail<InputError>("it holds pickled objects, which are never loaded");
  }

  for (const DataType dtype : all_data_types) {
    if (code == type_code(dtype)) {
      return dtype;
    }
  }
  fail<InputError>("its element type '{}' is not supported", code);
}

/// The bytes of a file, which are taken in order.
class NpyBytes {
 public:
  using Read = std::function<void(std::size_t offset, std::size_t count, void* destination)>;

  NpyBytes(std::size_t size, Read read) : size_(size), read_(std::move(read)) {}

  std::size_t left() const { return size_ - position_; }

  std::string take(std::size_t count) {
    const std::size_t offset = advance(count);
    std::string text(count, '\0');
    read_(offset, count, text.data());
    return text;
  }

  Tensor take(const Layout& layout) {
    const std::size_t offset = advance(layout.byte_count());
    const std::shared_ptr<void> memory = allocate_pages(layout.byte_count());
    read_(offset, layout.byte_count(), memory.get());
    return {layout.dtype, layout.shape, layout.strides, memory.get(), memory};
  }

 private:
  std::size_t advance(std::size_t count) {
    if (count > left()) {
      fail<InputError>("it is truncated: {} bytes are missing", count - left());
    }
    return std::exchange(position_, position_ + count);
  }

  std::size_t size_;
  std::size_t position_ = 0;
  Read read_;
};

/// The header is a Python dict. This takes it off the front, without spaces and in single quotes.
std::string take_header(NpyBytes& bytes) {
  if (bytes.left() < magic.size() || bytes.take(magic.size()) != magic) {
    fail<InputError>("it is not a .npy file");
  }

  const int version = static_cast<unsigned char>(bytes.take(version_bytes)[0]);
  if (version < 1 || version > 3) {
    fail<InputError>("version {} of the .npy format is not supported", version);
  }

  std::uint32_t length = 0;
  const std::string length_bytes = bytes.take(version == 1 ? 2 : 4);
  std::memcpy(&length, length_bytes.data(), length_bytes.size());

  std::string header = bytes.take(length);
  std::erase(header, ' ');
  std::ranges::replace(header, '"', '\'');
  return header;
}

/// The text of a header from after `start` up to one of the characters in `ends`.
std::string_view between(std::string_view header, std::string_view start, std::string_view ends) {
  const std::size_t position = header.find(start);
  if (position == std::string_view::npos) {
    fail<InputError>("its header does not describe a plain array");
  }

  header.remove_prefix(position + start.size());
  return header.substr(0, header.find_first_of(ends));
}

void reverse_bytes(const Tensor& tensor) {
  const std::size_t size = size_of(tensor.dtype());
  auto* element = static_cast<std::byte*>(tensor.data());

  for (std::int64_t index = tensor.element_count(); index > 0; --index, element += size) {
    std::reverse(element, element + size);
  }
}

Tensor take_array(NpyBytes bytes) {
  const std::string header = take_header(bytes);

  std::string_view code = between(header, "'descr':'", "'");
  const bool is_big_endian = code.starts_with('>');
  code.remove_prefix(std::min(code.find_first_not_of("<>|="), code.size()));
  const bool holds_text = code.starts_with('U');
  const DataType dtype = holds_text ? DataType::uint32 : parse_type(code);

  const std::string_view is_fortran = between(header, "'fortran_order':", ",}");
  if (is_fortran != "True" && is_fortran != "False") {
    fail<InputError>("its header has '{}' for the order of its elements", is_fortran);
  }

  const Shape shape = parse_shape(between(header, "'shape':(", ")"));
  Shape stored = shape;
  if (holds_text) {
    const Shape width = parse_shape(code.substr(1));
    if (width.size() != 1 || width[0] == 0) {
      fail<InputError>("its element type '{}' is not supported", code);
    }
    stored.push_back(width[0]);
  }

  Tensor tensor = bytes.take(Layout::dense(dtype, stored));
  normalize_booleans(tensor);
  if (is_big_endian) {
    reverse_bytes(tensor);
  }
  if (holds_text) {
    tensor = tools::from_utf32(tensor);
  }
  if (is_fortran == "False") {
    return tensor;
  }

  Strides strides = dense_strides(
      {std::make_reverse_iterator(shape.end()), std::make_reverse_iterator(shape.begin())});
  std::reverse(strides.begin(), strides.end());
  return {tensor.dtype(), shape, strides, tensor.data(), tensor.owner()};
}

}  // namespace

Tensor decode_npy(std::string_view bytes) {
  const auto read = [&](std::size_t offset, std::size_t count, void* destination) {
    bytes.copy(static_cast<char*>(destination), count, offset);
  };
  return take_array({bytes.size(), read});
}

Tensor read_npy(const std::filesystem::path& path) {
  InputFile file(path);
  Tensor tensor = take_array({file.size(), std::bind_front(&InputFile::read, &file)});
  file.close();
  return tensor;
}

TensorMap::Entry read_onnx_tensor(const std::filesystem::path& path) {
  onnx::NamedTensor read = onnx::read_tensor(path);
  return {std::move(read.name), std::move(read.tensor)};
}

std::string encode_npy(const Tensor& tensor) {
  const bool holds_text = tensor.dtype() == DataType::string;
  const Tensor array =
      holds_text ? tools::to_utf32(tools::contiguous(tensor)) : tools::contiguous(tensor);
  const std::string code =
      holds_text ? fmt::format("U{}", array.shape().back()) : type_code(array.dtype());

  std::string sizes;
  for (const std::int64_t size : tensor.shape()) {
    sizes += fmt::format("{},", size);
  }

  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", code, sizes);
  const std::size_t prefix_bytes = magic.size() + version_bytes + sizeof(std::uint16_t);
  header.append(data_alignment - 1 - (prefix_bytes + header.size()) % data_alignment, ' ');
  header += '\n';

  std::string bytes(magic);
  bytes += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  bytes += header;
  bytes.append(static_cast<const char*>(array.data()),
               Layout::dense(array.dtype(), array.shape()).byte_count());
  return bytes;
}

}  // namespace headrace
