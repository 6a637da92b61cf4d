#pragma once

#include <string_view>

namespace headrace::ort {

/// The one execution provider that is available.
inline constexpr std::string_view cpu_provider = "CPUExecutionProvider";

}  // namespace headrace::ort
