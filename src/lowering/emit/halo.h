#pragma once

#include "lowering/exec_graph/exec_graph.h"
#include "primitives/rows.h"

namespace headrace {

/// How a node's rows depend on its input's, given its parameters for the whole tensors.
struct Halo {
  /// The rows that it has to compute to give the wanted ones.
  Range (*computed)(const void* parameters, Range wanted);

  Range (*needed)(const void* parameters, Range computed);

  /// Whether one prepared kernel can compute either from its own needed rows.
  bool (*are_alike)(const void* parameters, Range computed, Range other);
};

template <class Parameters>
Parameters narrow_to_rows(const Parameters& whole, const Range& computed) {
  return for_rows(whole, computed);
}

/// The functions of `primitives/rows.h` for a kind of parameters, and for a device's kernel if
/// there is one, without their type.
template <class Parameters, class Class = void>
inline constexpr Halo halo_of = {
    .computed =
        []([[maybe_unused]] const void* whole, Range wanted) {
          if constexpr (!std::is_void_v<Class>) {
            wanted = Class::rows_computed(*static_cast<const Parameters*>(whole), wanted);
          }
          return wanted;
        },
    .needed =
        [](const void* whole, Range computed) {
          return rows_needed(*static_cast<const Parameters*>(whole), computed);
        },
    .are_alike =
        [](const void* whole, Range computed, Range other) {
          const auto& parameters = *static_cast<const Parameters*>(whole);
          return for_rows(parameters, computed) == for_rows(parameters, other);
        },
};

struct HaloParameters {
  const Halo* halo = nullptr;
  ValueId parameters = 0;
};

}  // namespace headrace
