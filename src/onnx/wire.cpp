#include "onnx/wire.h"

#include <bit>
#include <cstring>
#include <limits>
#include <protozero/varint.hpp>

#include "base/errors.h"

namespace headrace::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are copied as they are stored");

std::string_view take_bytes(std::string_view& bytes, std::uint64_t count) {
  if (count > bytes.size()) {
    fail<TruncatedError>("a field of {} bytes has only {} left", count, bytes.size());
  }

  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

std::uint64_t take_varint(std::string_view& bytes) {
  try {
    const char* position = bytes.data();
    const std::uint64_t value = protozero::decode_varint(&position, position + bytes.size());
    bytes.remove_prefix(position - bytes.data());
    return value;
  } catch (const protozero::end_of_buffer_exception&) {
    fail<TruncatedError>("the bytes end inside a number");
  } catch (const protozero::varint_too_long_exception&) {
    fail<ModelError>("a number has more than 64 bits");
  }
}

std::uint64_t take_fixed(std::string_view& bytes, std::size_t size) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, take_bytes(bytes, size).data(), size);
  return bits;
}

}  // namespace

std::uint64_t take_number(std::string_view& bytes, WireType type) {
  switch (type) {
    case WireType::varint:
      return take_varint(bytes);
    case WireType::fixed32:
      return take_fixed(bytes, sizeof(std::uint32_t));
    case WireType::fixed64:
      return take_fixed(bytes, sizeof(std::uint64_t));
    default:
      fail<ModelError>("{} is not a wire type", static_cast<int>(type));
  }
}

Field::Field(std::string_view& bytes) {
  const std::uint64_t key = take_varint(bytes);
  number_ = static_cast<std::uint32_t>(key >> 3);
  type_ = static_cast<WireType>(key & 7);
  if (number_ == 0 || key > std::numeric_limits<std::uint32_t>::max()) {
    fail<ModelError>("{} is not a field's number", key >> 3);
  }

  if (type_ == WireType::length_delimited) {
    const std::uint64_t length = take_varint(bytes);
    bytes_ = take_bytes(bytes, length);
  } else {
    bits_ = take_number(bytes, type_);
  }
}

std::int64_t Field::integer() const {
  expect(WireType::varint);
  return static_cast<std::int64_t>(bits_);
}

float Field::real() const {
  expect(WireType::fixed32);
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits_));
}

std::string_view Field::bytes() const {
  expect(WireType::length_delimited);
  return bytes_;
}

void Field::expect(WireType type) const {
  if (type_ != type) {
    fail<ModelError>("field {} has wire type {} instead of {}", number_, static_cast<int>(type_),
                     static_cast<int>(type));
  }
}

}  // namespace headrace::onnx
