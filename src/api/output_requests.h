#pragma once

#include <span>

#include "headrace/model.h"
#include "rewrite/liveness/liveness.h"

namespace headrace {

/// Checks `select` and `skip_padding` against the outputs that a caller can get. An output that is
/// selected from gets the shape of its part, as far as that follows from the one it has.
OutputRequests request_outputs(const LoadOptions& options, std::span<ValueInfo> outputs);

}  // namespace headrace
