#include "c_api/environment.h"

#include <array>
#include <cstdio>

#include "headrace/text.h"
#include "ort/providers.h"

struct OrtThreadingOptions {
  int thread_count = 0;
};

namespace headrace::c_api {
namespace {

std::unique_ptr<OrtEnv> make_environment(OrtLoggingFunction function, void* parameter,
                                         OrtLoggingLevel level, const char* id,
                                         const OrtThreadingOptions& threading = {}) {
  return std::make_unique<OrtEnv>(
      OrtEnv{{function, parameter, id == nullptr ? "" : id, level}, threading.thread_count});
}

void fill_threading_slots(OrtApi& api) {
  fill_create(api.CreateThreadingOptions);
  fill_release(api.ReleaseThreadingOptions);
  fill(api.SetGlobalIntraOpNumThreads,
       [](OrtThreadingOptions& options, int count) { options.thread_count = count; });

  accept(api.SetGlobalInterOpNumThreads);
  accept(api.SetGlobalSpinControl);
  accept(api.SetGlobalIntraOpThreadAffinity);
}

void fill_provider_slots(OrtApi& api) {
  fill(api.GetAvailableProviders, [](char**& names) {
    // A client only reads them, and gives them back.
    static std::array providers = {const_cast<char*>(ort::cpu_provider.data())};
    names = providers.data();
    return static_cast<int>(providers.size());
  });
  accept(api.ReleaseAvailableProviders);

  // No device is offered for selection, so a client that looks for one falls back on the CPU.
  fill(api.GetEpDevices, [](const OrtEnv& /*env*/, const OrtEpDevice* const*& devices) {
    devices = nullptr;
    return std::size_t{0};
  });
}

}  // namespace

void Logger::warn(const std::string& message) const {
  if (least_severity > ORT_LOGGING_LEVEL_WARNING) {
    return;
  }

  if (function != nullptr) {
    function(parameter, ORT_LOGGING_LEVEL_WARNING, "headrace", id.c_str(), "", message.c_str());
  } else {
    fmt::print(stderr, "headrace: warning: {}\n", printable(message));
  }
}

void fill_environment_slots(OrtApi& api) {
  fill(api.CreateEnv, [](OrtLoggingLevel level, const char* id) {
    return make_environment(nullptr, nullptr, level, id);
  });
  fill(api.CreateEnvWithCustomLogger,
       [](OrtLoggingFunction function, void* parameter, OrtLoggingLevel level, const char* id) {
         return make_environment(function, parameter, level, id);
       });
  fill(api.CreateEnvWithGlobalThreadPools,
       [](OrtLoggingLevel level, const char* id, const OrtThreadingOptions& threading) {
         return make_environment(nullptr, nullptr, level, id, threading);
       });
  fill(api.CreateEnvWithCustomLoggerAndGlobalThreadPools,
       [](OrtLoggingFunction function, void* parameter, OrtLoggingLevel level, const char* id,
          const OrtThreadingOptions& threading) {
         return make_environment(function, parameter, level, id, threading);
       });
  fill(api.UpdateEnvWithCustomLogLevel,
       [](OrtEnv& env, OrtLoggingLevel level) { env.logger.least_severity = level; });
  fill_release(api.ReleaseEnv);

  accept(api.EnableTelemetryEvents);
  accept(api.DisableTelemetryEvents);
  accept(api.SetLanguageProjection);

  api.GetBuildInfoString = [] {
    return "Headrace " HEADRACE_VERSION ", with the API of ONNX Runtime " HEADRACE_ORT_RELEASE;
  };
  fill_threading_slots(api);
  fill_provider_slots(api);
}

}  // namespace headrace::c_api
