#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "api/sessions/safetensors.h"
#include "runtime/state/variable.h"

// docs/state.md describes the format. Every version that was ever written must stay readable.

namespace headrace {

using Snapshots = std::map<std::string, Variable::Snapshot>;

/// It covers all that the file says, but not where in the file each tensor lies.
std::string checksum_of(const Safetensors& file);

Snapshots read_session_file(const std::filesystem::path& path);

void write_session_file(const std::filesystem::path& path, const Snapshots& snapshots);

/// The same two, for a file in memory.
Snapshots read_session_bytes(std::string_view bytes);
std::string write_session_bytes(const Snapshots& snapshots);

}  // namespace headrace
