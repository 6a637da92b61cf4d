#pragma once

#include <vector>

#include "c_api/slots.h"
#include "headrace/tensor.h"

/// Copies share their elements, as a binding's do with the client's.
struct OrtValue {
  /// An array is contiguous. The owner of one of strings is a `MutableStrings`.
  headrace::Tensor content;
};

namespace headrace::c_api {

/// Strings that a client can set one by one.
struct MutableStrings {
  std::vector<std::string> texts;

  /// Of those texts. They are the tensor's elements.
  std::vector<std::string_view> views;
};

/// For a result of the engine's, or a part of one.
OrtValue to_value(Tensor content);

/// Throws unless the value is a tensor.
const Tensor& array_in(const OrtValue& value);

std::size_t byte_count(const Tensor& array);

/// Both have one type and shape.
void copy_into(const Tensor& target, const Tensor& source);

/// Only for an array of strings that is an `OrtValue`'s.
void set_string(const Tensor& strings, std::size_t index, std::string text);

}  // namespace headrace::c_api
