#pragma once

#include <map>
#include <string>

#include "api/sessions/safetensors.h"
#include "runtime/state/variable.h"

// docs/state.md describes the format. Every version that was ever written must stay readable.

namespace headrace {

using Snapshots = std::map<std::string, Variable::Snapshot>;

/// It covers all that the file says, but not where in the file each tensor lies.
std::string checksum_of(const Safetensors& file);

/// Throws `InputError` for a file that no session saved, or that is damaged.
Snapshots snapshots_of(const Safetensors& file);

Safetensors file_of(const Snapshots& snapshots);

}  // namespace headrace
