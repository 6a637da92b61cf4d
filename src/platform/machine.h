#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace headrace {

/// The processors that the calling thread may run on, or the process's quota if that is lower.
/// It reads the system's files at every call.
int available_threads();

/// The tightest CPU quota of this process's cgroups (v1 or v2) and their ancestors, in processors,
/// rounded up. `root` is the directory that holds `proc` and `sys`.
std::optional<int> processor_quota(const std::filesystem::path& root);

/// The size of one core's second-level cache.
std::int64_t second_level_cache_bytes();

}  // namespace headrace
