#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <span>

#include "graph/source.h"
#include "headrace/provenance.h"

// These throw `ModelError` for bytes that are not what they should be. Their results own all their
// memory, and keep no file open.

namespace headrace::onnx {

using FindInitializer = std::function<Tensor(const std::string& name)>;
using OverrideDimension =
    std::function<Dimension(const Dimension& declared, const std::string& denotation)>;

/// As the fields of `LoadOptions`.
struct ReadOptions {
  std::optional<std::int64_t> memory_limit{};
  const std::map<std::string, std::span<const std::byte>>* external_data = nullptr;
  std::filesystem::path external_data_folder{};
  FindInitializer find_initializer{};
  OverrideDimension override_dimension{};

  /// Only if the provenance is asked for.
  bool checksum = true;
};

/// Reads a `ModelProto`, and the external data files beside it.
ModelSource read_model(const std::filesystem::path& path, Provenance* provenance = nullptr,
                       const ReadOptions& options = {});

/// Reads a `ModelProto` whose external data, if any, is in the options or their folder.
ModelSource read_model(std::span<const std::byte> bytes, Provenance* provenance = nullptr,
                       const ReadOptions& options = {});

struct NamedTensor {
  /// May be empty.
  std::string name;
  Tensor tensor;
};

/// Reads a `TensorProto`, as in the `.pb` files of ONNX's test data.
NamedTensor read_tensor(const std::filesystem::path& path);

}  // namespace headrace::onnx
