#pragma once

#include <string>

#include "c_api/slots.h"

namespace headrace::c_api {

/// Where warnings go. Without a function, to standard error.
struct Logger {
  OrtLoggingFunction function = nullptr;
  void* parameter = nullptr;
  std::string id;
  int least_severity = ORT_LOGGING_LEVEL_WARNING;

  void warn(const std::string& message) const;
};

}  // namespace headrace::c_api

struct OrtEnv {
  headrace::c_api::Logger logger;

  /// For the sessions that have no threads of their own.
  int thread_count = 0;
};
