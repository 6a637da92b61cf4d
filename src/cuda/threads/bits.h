#pragma once

#include <cstddef>
#include <cstring>

#include "primitives/scalar/casts.h"

namespace headrace::cuda {

/// An element of any type, in the low bytes.
using Bits = std::uint64_t;

template <class T>
HOST_DEVICE T from_bits(Bits bits) {
  T value{};
  std::memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}

template <class T>
HOST_DEVICE Bits to_bits(T value) {
  Bits bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  return bits;
}

/// Elements that are only moved, by their size. `Byte` is `std::byte`, const or not.
template <class Byte>
struct Elements {
  Byte* start = nullptr;
  std::size_t size = 0;

  HOST_DEVICE Bits load(std::int64_t offset) const {
    switch (size) {
      case 1:
        return reinterpret_cast<const std::uint8_t*>(start)[offset];
      case 2:
        return reinterpret_cast<const std::uint16_t*>(start)[offset];
      case 4:
        return reinterpret_cast<const std::uint32_t*>(start)[offset];
      default:
        return reinterpret_cast<const std::uint64_t*>(start)[offset];
    }
  }

  HOST_DEVICE void store(std::int64_t offset, Bits bits) const {
    switch (size) {
      case 1:
        reinterpret_cast<std::uint8_t*>(start)[offset] = static_cast<std::uint8_t>(bits);
        break;
      case 2:
        reinterpret_cast<std::uint16_t*>(start)[offset] = static_cast<std::uint16_t>(bits);
        break;
      case 4:
        reinterpret_cast<std::uint32_t*>(start)[offset] = static_cast<std::uint32_t>(bits);
        break;
      default:
        reinterpret_cast<std::uint64_t*>(start)[offset] = bits;
    }
  }
};

using Source = Elements<const std::byte>;
using Destination = Elements<std::byte>;

/// As `Function::cast`, from any type that is not narrow to one that C++ has.
template <class To>
HOST_DEVICE To read_as(DataType dtype, Bits bits) {
  return scalar::visit_type(dtype, [&](auto zero) {
    return scalar::cast<decltype(zero), To>(from_bits<decltype(zero)>(bits));
  });
}

/// The other way.
template <class From>
HOST_DEVICE Bits write_as(DataType dtype, From value) {
  return scalar::visit_type(
      dtype, [&](auto zero) { return to_bits(scalar::cast<From, decltype(zero)>(value)); });
}

}  // namespace headrace::cuda
