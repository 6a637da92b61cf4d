#include "headrace/error_code.h"

#include <new>

namespace headrace {
namespace {

template <class Class>
bool is_a(const std::exception& error) {
  return dynamic_cast<const Class*>(&error) != nullptr;
}

}  // namespace

ErrorCode code_of(const std::exception& error) noexcept {
  if (is_a<NoSuchFile>(error)) {
    return ErrorCode::no_such_file;
  }
  if (is_a<ModelError>(error)) {
    return is_a<NotOnnx>(error) ? ErrorCode::not_onnx : ErrorCode::model_error;
  }
  if (is_a<Cancelled>(error)) {
    return is_a<DeadlineExceeded>(error) ? ErrorCode::deadline_exceeded : ErrorCode::cancelled;
  }
  if (is_a<OutOfMemory>(error) || is_a<std::bad_alloc>(error)) {
    return ErrorCode::out_of_memory;
  }
  if (is_a<UnsupportedError>(error)) {
    return ErrorCode::unsupported;
  }
  if (is_a<InputError>(error)) {
    return ErrorCode::input_error;
  }
  return is_a<Timeout>(error) ? ErrorCode::timeout : ErrorCode::failure;
}

}  // namespace headrace
