#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "platform/input_file.h"

namespace headrace::onnx {

/// The messages that are tensors, or may hold some.
enum class MessageKind : std::uint8_t {
  model,
  function,
  graph,
  node,
  attribute,
  sparse_tensor,
  tensor,
};

/// A file's bytes in memory, but for the elements of its large tensors. Those are holes that take
/// no memory, so that each weight is read only once, straight into its own place.
class FileImage {
 public:
  /// The fields `raw_data`, `float_data` and `double_data` are holes from this size on. A smaller
  /// one costs less to copy twice than to make two more system calls for.
  static constexpr std::size_t least_hole_bytes = std::size_t{8} << 10;

  FileImage(InputFile& file, MessageKind kind);

  std::string_view bytes() const { return {start_.get(), size_}; }

 private:
  std::shared_ptr<char> start_;
  std::size_t size_;
};

}  // namespace headrace::onnx
