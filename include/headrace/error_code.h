#pragma once

#include <cstdint>
#include <exception>

#include "headrace/error.h"

// For code that must turn an error into something else, such as a status or another language's
// exception. Messages are for people, and are free to change.

namespace headrace {

/// The model's file, or one of its data files, is not there.
class NoSuchFile : public ModelError {
 public:
  using ModelError::ModelError;
};

/// The bytes are of another format, or only the start of an ONNX file.
class NotOnnx : public ModelError {
 public:
  using ModelError::ModelError;
};

/// One for each class of error. A later release may add more.
enum class ErrorCode : std::uint8_t {
  /// A plain `Error`, or an exception that is not Headrace's.
  failure,
  model_error,
  no_such_file,
  not_onnx,
  unsupported,
  input_error,
  out_of_memory,
  timeout,
  cancelled,
  deadline_exceeded,
};

/// That of the most derived class. `std::bad_alloc` counts as `OutOfMemory`.
ErrorCode code_of(const std::exception& error) noexcept;

}  // namespace headrace
