#include "c_api/sessions.h"

#include <algorithm>

#include "c_api/environment.h"
#include "c_api/memory.h"
#include "c_api/options.h"
#include "c_api/types.h"

/// Models share their weights without one.
struct OrtPrepackedWeightsContainer {};

namespace headrace::c_api {
namespace {

Logger logger_for(const OrtEnv& env, const OrtSessionOptions& options) {
  Logger logger = env.logger;
  if (options.log_function != nullptr) {
    logger.function = options.log_function;
    logger.parameter = options.log_parameter;
  }

  logger.id = options.log_id.value_or(logger.id);
  logger.least_severity = options.log_severity < 0 ? logger.least_severity : options.log_severity;
  return logger;
}

template <class Origin>
std::unique_ptr<OrtSession> create_session(const OrtEnv& env, const Origin& origin,
                                           const OrtSessionOptions* given) {
  OrtSessionOptions options = given == nullptr ? OrtSessionOptions() : *given;
  if (options.uses_threads_of_environment) {
    options.intra_op_num_threads = env.thread_count;
  }

  auto session = std::make_unique<OrtSession>(ort::Session::load(origin, options));
  if (!options.optimized_model_path.empty()) {
    logger_for(env, options)
        .warn(fmt::format("no optimized model is written to '{}'", options.optimized_model_path));
  }
  return session;
}

std::span<const std::byte> bytes_at(const void* data, std::size_t size) {
  return list_at(static_cast<const std::byte*>(data), size);
}

void fill_loading_slots(OrtApi& api) {
  using Container = OrtPrepackedWeightsContainer;

  fill(api.CreateSession,
       [](const OrtEnv& env, std::string_view path, const OrtSessionOptions* options) {
         return create_session(env, std::filesystem::path(path), options);
       });
  fill(api.CreateSessionFromArray,
       [](const OrtEnv& env, const void* data, std::size_t size, const OrtSessionOptions* options) {
         return create_session(env, bytes_at(data, size), options);
       });
  fill(api.CreateSessionWithPrepackedWeightsContainer,
       [](const OrtEnv& env, std::string_view path, const OrtSessionOptions* options,
          Container* /*container*/) {
         return create_session(env, std::filesystem::path(path), options);
       });
  fill(api.CreateSessionFromArrayWithPrepackedWeightsContainer,
       [](const OrtEnv& env, const void* data, std::size_t size, const OrtSessionOptions* options,
          Container* /*container*/) { return create_session(env, bytes_at(data, size), options); });
  fill_release(api.ReleaseSession);

  fill_create(api.CreatePrepackedWeightsContainer);
  fill_release(api.ReleasePrepackedWeightsContainer);
}

using Values = std::span<const ValueInfo>;

Values inputs_of(const OrtSession& session) {
  return session.model().inputs();
}

Values outputs_of(const OrtSession& session) {
  return session.model().outputs();
}

Values initializers_of(const OrtSession& session) {
  return Values(session.model().accepted_inputs()).subspan(inputs_of(session).size());
}

const ValueInfo& value_at(Values values, std::size_t index) {
  if (index >= values.size()) {
    refuse(ort::StatusCode::fail, "the index {} is out of range, of {}", index, values.size());
  }
  return values[index];
}

/// The three slots that describe one of those lists.
template <Values (*list)(const OrtSession&)>
void fill_list_slots(auto& count_slot, auto& name_slot, auto& type_slot) {
  fill(count_slot, [](const OrtSession& session) { return list(session).size(); });
  fill(name_slot, [](const OrtSession& session, std::size_t index, OrtAllocator& allocator) {
    return allocate_text(allocator, value_at(list(session), index).name);
  });
  fill(type_slot, [](const OrtSession& session, std::size_t index) {
    return std::make_unique<OrtTypeInfo>(describe(value_at(list(session), index)));
  });
}

}  // namespace

void fill_session_slots(OrtApi& api) {
  fill_loading_slots(api);

  fill_list_slots<inputs_of>(api.SessionGetInputCount, api.SessionGetInputName,
                             api.SessionGetInputTypeInfo);
  fill_list_slots<outputs_of>(api.SessionGetOutputCount, api.SessionGetOutputName,
                              api.SessionGetOutputTypeInfo);
  fill_list_slots<initializers_of>(api.SessionGetOverridableInitializerCount,
                                   api.SessionGetOverridableInitializerName,
                                   api.SessionGetOverridableInitializerTypeInfo);

  const auto all_on_cpu = [](const OrtSession& /*session*/, const OrtMemoryInfo** infos,
                             std::size_t count) {
    std::ranges::fill(list_at(infos, count), &cpu_memory());
  };
  fill(api.SessionGetMemoryInfoForInputs, all_on_cpu);
  fill(api.SessionGetMemoryInfoForOutputs, all_on_cpu);

  fill(api.SessionGetProfilingStartTimeNs,
       [](const OrtSession& session) { return session.profiling_start_time_ns(); });
  fill(api.SessionEndProfiling, [](OrtSession& session, OrtAllocator& allocator) {
    return allocate_text(allocator, session.end_profiling());
  });
}

}  // namespace headrace::c_api
