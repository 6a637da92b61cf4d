#pragma once

#include <optional>

#include "c_api/slots.h"
#include "ort/options.h"

struct OrtSessionOptions : headrace::ort::SessionOptions {
  bool uses_threads_of_environment = false;
  std::string optimized_model_path;

  /// Each replaces a part of the environment's logger.
  OrtLoggingFunction log_function = nullptr;
  void* log_parameter = nullptr;
  std::optional<std::string> log_id;
  int log_severity = -1;
};

struct OrtRunOptions : headrace::ort::RunOptions {
  /// Only kept, since a call logs nothing.
  int log_verbosity = 0;
  int log_severity = -1;
  std::string tag;
};
