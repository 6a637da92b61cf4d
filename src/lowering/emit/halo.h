#pragma once

#include "lowering/exec_graph/exec_graph.h"
#include "primitives/rows.h"
#include "runtime/plans/slice_rule.h"

namespace headrace {

template <class Parameters>
Parameters narrow_to_rows(const Parameters& whole, const Range& computed) {
  return for_rows(whole, computed);
}

/// The functions of `primitives/rows.h` for a kind of parameters, as the runtime takes them.
template <class Parameters>
inline constexpr Halo halo_of = {
    .computed =
        [](const void* whole, Range wanted) {
          return rows_computed(*static_cast<const Parameters*>(whole), wanted);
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
