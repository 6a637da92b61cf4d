#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace headrace {

/// Where a model came from. None of it bears on what the model computes.
struct Provenance {
  std::string producer_name;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::optional<std::int64_t> version;

  /// With `LoadOptions::checksum`, a hash of the model's file and of the data files that were read,
  /// which every release computes alike. Bytes in memory are not hashed.
  std::string checksum;
};

}  // namespace headrace
