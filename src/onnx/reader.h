#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "graph/source.h"
#include "onnx/provenance.h"

// These throw `ModelError` for bytes that are not what they should be. Their results own all their
// memory, and keep no file open.

namespace headrace::onnx {

/// Reads a `ModelProto`, and the external data files beside it. Asking for the provenance costs
/// one more pass over the files. The limit is that of `LoadOptions`.
ModelSource read_model(const std::filesystem::path& path, Provenance* provenance = nullptr,
                       std::optional<std::int64_t> memory_limit = {});

/// Reads a `ModelProto` that has no external data.
ModelSource read_model(std::span<const std::byte> bytes, Provenance* provenance = nullptr,
                       std::optional<std::int64_t> memory_limit = {});

struct NamedTensor {
  /// May be empty.
  std::string name;
  Tensor tensor;
};

/// Reads a `TensorProto`, as in the `.pb` files of ONNX's test data.
NamedTensor read_tensor(const std::filesystem::path& path);

}  // namespace headrace::onnx
