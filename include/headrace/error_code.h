#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <string>
#include <utility>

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

/// A node breaks the rules of its operator: it lacks an input or an attribute, or one has the wrong
/// type.
class InvalidNode : public ModelError {
 public:
  using ModelError::ModelError;
};

/// A load has found that the file needs operators or types that Headrace lacks.
class MissingOperators : public UnsupportedError {
 public:
  MissingOperators(const std::string& message, std::map<std::string, std::size_t> counts)
      : UnsupportedError(message), counts_(std::move(counts)) {}

  /// How many nodes need each operator, such as "Det" or "example.Mystery". May be empty.
  const std::map<std::string, std::size_t>& counts() const { return counts_; }

 private:
  std::map<std::string, std::size_t> counts_;
};

/// The inputs are as the model declares them, but a node cannot work with what follows from them.
class NodeFailure : public InputError {
 public:
  NodeFailure(const std::string& message, std::string operator_type)
      : InputError(message), operator_type_(std::move(operator_type)) {}

  /// Of the file's node. After a fusion, of the main one.
  const std::string& operator_type() const { return operator_type_; }

 private:
  std::string operator_type_;
};

/// One for each class of error, but for the three above, which have their base's. A later release
/// may add more.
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
