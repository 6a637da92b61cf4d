#include "c_api/options.h"

#include <utility>

#include "c_api/tensors.h"
#include "ort/providers.h"

namespace headrace::c_api {
namespace {

/// With no buffer it only gives the size, which counts the zero at the end.
void get_config_entry(const OrtSessionOptions& options, std::string_view key, char* buffer,
                      std::size_t& size) {
  const auto found = options.entries.find(key);
  if (found == options.entries.end()) {
    refuse_argument("there is no config entry '{}'", key);
  }

  const std::size_t room = std::exchange(size, found->second.size() + 1);
  if (buffer != nullptr) {
    if (room < size) {
      refuse_argument("the config entry '{}' needs {} bytes, but got {}", key, size, room);
    }
    std::copy_n(found->second.c_str(), size, buffer);
  }
}

void fill_entry_slots(OrtApi& api) {
  fill(api.AddSessionConfigEntry,
       [](OrtSessionOptions& options, std::string_view key, std::string_view value) {
         ort::add_entry(options.entries, std::string(key), std::string(value));
       });
  fill(api.HasSessionConfigEntry, [](const OrtSessionOptions& options, std::string_view key) {
    return options.entries.contains(key);
  });
  fill(api.GetSessionConfigEntry,
       [](const OrtSessionOptions& options, std::string_view key, char* buffer, std::size_t& size) {
         get_config_entry(options, key, buffer, size);
       });
}

void fill_model_slots(OrtApi& api) {
  fill(api.AddFreeDimensionOverride,
       [](OrtSessionOptions& options, std::string_view denotation, std::int64_t size) {
         options.add_size_by_denotation(std::string(denotation), size);
       });
  fill(api.AddFreeDimensionOverrideByName,
       [](OrtSessionOptions& options, std::string_view name, std::int64_t size) {
         options.add_size_by_name(std::string(name), size);
       });

  fill(api.AddInitializer,
       [](OrtSessionOptions& options, std::string_view name, const OrtValue& value) {
         options.add_initializer(std::string(name), value.content);
       });
  fill(api.AddExternalInitializers, [](OrtSessionOptions& options, const char* const* names,
                                       const OrtValue* const* values, std::size_t count) {
    for (std::size_t index = 0; index < count; ++index) {
      options.add_external_initializer(non_null(non_null(names)[index]),
                                       non_null(non_null(values)[index])->content);
    }
  });
  fill(api.AddExternalInitializersFromFilesInMemory,
       [](OrtSessionOptions& options, const char* const* names, char* const* contents,
          const std::size_t* sizes, std::size_t count) {
         for (std::size_t index = 0; index < count; ++index) {
           options.add_external_file(
               non_null(non_null(names)[index]),
               std::as_bytes(list_at(non_null(contents)[index], non_null(sizes)[index])));
         }
       });
}

void fill_report_slots(OrtApi& api) {
  fill(api.EnableProfiling, [](OrtSessionOptions& options, std::string_view prefix) {
    options.enable_profiling = true;
    options.profile_file_prefix = prefix;
  });
  fill(api.DisableProfiling, [](OrtSessionOptions& options) { options.enable_profiling = false; });

  fill(api.SetSessionLogId,
       [](OrtSessionOptions& options, std::string_view id) { options.log_id = id; });
  fill(api.SetSessionLogSeverityLevel,
       [](OrtSessionOptions& options, int level) { options.log_severity = level; });
  fill(api.SetUserLoggingFunction,
       [](OrtSessionOptions& options, OrtLoggingFunction function, void* parameter) {
         options.log_function = function;
         options.log_parameter = parameter;
       });
  accept(api.SetSessionLogVerbosityLevel);
}

void fill_session_option_slots(OrtApi& api) {
  fill_create(api.CreateSessionOptions);
  fill_release(api.ReleaseSessionOptions);
  fill(api.CloneSessionOptions, [](const OrtSessionOptions& options) {
    return std::make_unique<OrtSessionOptions>(options);
  });

  fill(api.SetIntraOpNumThreads,
       [](OrtSessionOptions& options, int count) { options.intra_op_num_threads = count; });
  fill(api.DisablePerSessionThreads,
       [](OrtSessionOptions& options) { options.uses_threads_of_environment = true; });
  fill(api.SetSessionGraphOptimizationLevel,
       [](OrtSessionOptions& options, GraphOptimizationLevel level) {
         options.graph_optimization_level = level;
       });
  fill(api.SetOptimizedModelFilePath, [](OrtSessionOptions& options, std::string_view path) {
    options.optimized_model_path = path;
  });

  fill(api.SessionOptionsAppendExecutionProvider,
       [](OrtSessionOptions& /*options*/, std::string_view name, const char* const* /*keys*/,
          const char* const* /*values*/, std::size_t /*count*/) {
         if (name != "CPU" && name != ort::cpu_provider) {
           refuse_argument("Headrace has no execution provider '{}'", name);
         }
       });

  for (const auto slot : {&OrtApi::EnableMemPattern, &OrtApi::DisableMemPattern,
                          &OrtApi::EnableCpuMemArena, &OrtApi::DisableCpuMemArena}) {
    accept(api.*slot);
  }
  accept(api.SetSessionExecutionMode);
  accept(api.SetInterOpNumThreads);
  accept(api.SetDeterministicCompute);
  accept(api.SessionOptionsSetEpSelectionPolicy);
}

void fill_run_option_slots(OrtApi& api) {
  fill_create(api.CreateRunOptions);
  fill_release(api.ReleaseRunOptions);
  fill(api.RunOptionsSetTerminate, [](OrtRunOptions& options) { options.set_terminate(true); });
  fill(api.RunOptionsUnsetTerminate, [](OrtRunOptions& options) { options.set_terminate(false); });

  fill(api.RunOptionsSetRunLogVerbosityLevel,
       [](OrtRunOptions& options, int level) { options.log_verbosity = level; });
  fill(api.RunOptionsGetRunLogVerbosityLevel,
       [](const OrtRunOptions& options) { return options.log_verbosity; });
  fill(api.RunOptionsSetRunLogSeverityLevel,
       [](OrtRunOptions& options, int level) { options.log_severity = level; });
  fill(api.RunOptionsGetRunLogSeverityLevel,
       [](const OrtRunOptions& options) { return options.log_severity; });
  fill(api.RunOptionsSetRunTag,
       [](OrtRunOptions& options, std::string_view tag) { options.tag = tag; });
  fill(api.RunOptionsGetRunTag, [](const OrtRunOptions& options) { return options.tag.c_str(); });

  fill(api.AddRunConfigEntry,
       [](OrtRunOptions& options, std::string_view key, std::string_view value) {
         ort::add_entry(options.entries, std::string(key), std::string(value));
       });
  api.GetRunConfigEntry = [](const OrtRunOptions* options,
                             const char* key) noexcept -> const char* {
    if (options == nullptr || key == nullptr) {
      return nullptr;
    }
    const auto found = options->entries.find(key);
    return found == options->entries.end() ? nullptr : found->second.c_str();
  };
}

}  // namespace

void fill_option_slots(OrtApi& api) {
  fill_session_option_slots(api);
  fill_entry_slots(api);
  fill_model_slots(api);
  fill_report_slots(api);
  fill_run_option_slots(api);
}

}  // namespace headrace::c_api
