#pragma once

#include <cstdint>
#include <exception>
#include <string>

#include "headrace/error.h"

namespace headrace::ort {

/// The numbers are those of `OrtErrorCode`. Python has a class for each.
enum class StatusCode : std::uint8_t {
  fail = 1,
  invalid_argument = 2,
  no_such_file = 3,
  invalid_protobuf = 7,
  not_implemented = 9,
  invalid_graph = 10,
};

/// An error that has its code already.
class StatusError : public Error {
 public:
  StatusError(StatusCode code, const std::string& message) : Error(message), code_(code) {}

  StatusCode code() const { return code_; }

 private:
  StatusCode code_;
};

/// The code that ONNX Runtime gives to the same failure, of a load or of a call.
StatusCode status_of(const std::exception& error);

}  // namespace headrace::ort
