#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "headrace/model.h"

// The config entries of a session. docs/onnxruntime.md lists those that are honoured or refused.
// Any other only tunes ONNX Runtime, or is for a provider that is not here.

namespace headrace::ort {

using ConfigEntries = std::map<std::string, std::string, std::less<>>;

/// Seeds the random operators of the sessions that this process makes from now on.
void set_seed(std::int64_t seed);

/// Adds what the process has chosen and the entries have not: the seed, and Headrace's own options
/// from the environment. Paths become absolute. So the result means the same in any process.
ConfigEntries with_process_defaults(ConfigEntries entries);

/// The environment variables that give another process's sessions that precision, padding and those
/// plugins, which must be files. There is none for an option that is as by default.
std::map<std::string, std::string> to_environment(const LoadOptions& options);

/// Throws `StatusError` for an entry that would change results and cannot be honoured.
void apply_entries(const ConfigEntries& entries, LoadOptions& options);

}  // namespace headrace::ort
