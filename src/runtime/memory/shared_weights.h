#pragma once

#include "runtime/program/value_type.h"

namespace headrace {

/// A buffer with the same bytes as `buffer`, in memory that it shares with all equal ones that have
/// passed through here and are still held. The memory is freed with the last of them.
///
/// The buffer lies in host memory, and nothing writes to it any more. Any thread may call this.
Buffer share_weights(Buffer buffer);

/// How many distinct weights the process holds for sharing.
std::size_t shared_weight_count();

}  // namespace headrace
