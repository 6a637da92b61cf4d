#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace headrace::onnx {

/// Where a model came from. None of it bears on what the model computes.
struct Provenance {
  std::string producer_name;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::optional<std::int64_t> version;

  /// As `Storage::end_checksum` gives it.
  std::string checksum;
};

}  // namespace headrace::onnx
