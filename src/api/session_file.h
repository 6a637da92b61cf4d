#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "runtime/variable.h"

// docs/state.md describes the format. Every version that was ever written must stay readable.

namespace headrace {

using Snapshots = std::map<std::string, Variable::Snapshot>;

Snapshots read_session_file(const std::filesystem::path& path);

void write_session_file(const std::filesystem::path& path, const Snapshots& snapshots);

}  // namespace headrace
