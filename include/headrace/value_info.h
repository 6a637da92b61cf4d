#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "headrace/data_type.h"

namespace headrace {

/// One declared size: nothing, a number, or a name such as "batch". A name is only a label: two
/// dimensions that share one may still differ.
using Dimension = std::variant<std::monostate, std::int64_t, std::string>;

/// What a model says about one of its inputs or outputs.
struct ValueInfo {
  std::string name;
  DataType dtype = DataType::undefined;

  /// Absent when not even the rank is known.
  std::optional<std::vector<Dimension>> shape;

  /// For a sequence, the type and the shape are those of each of its arrays.
  bool is_sequence = false;
  bool is_optional = false;

  /// Only for a map or a sequence of maps, whose `dtype` is that of the values.
  DataType key_type = DataType::undefined;
};

}  // namespace headrace
