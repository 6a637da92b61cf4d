#pragma once

#include <cstdint>
#include <type_traits>

namespace headrace {

/// Calls `visit` with a size in bytes, as a constant if it is a common one. A `memcpy` of that
/// size is then one move, and not a call.
template <class Visitor>
void visit_element_size(std::int64_t bytes, const Visitor& visit) {
  if (bytes == 4) {
    visit(std::integral_constant<std::int64_t, 4>());
  } else if (bytes == 8) {
    visit(std::integral_constant<std::int64_t, 8>());
  } else if (bytes == 1) {
    visit(std::integral_constant<std::int64_t, 1>());
  } else {
    visit(bytes);
  }
}

}  // namespace headrace
