#include "c_api/slots.h"

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

namespace headrace::c_api {
namespace {

/// It is never freed, since there may be no memory for another.
OrtStatus* out_of_memory() noexcept {
  static OrtStatus status{ORT_FAIL, "out of memory"};
  return &status;
}

OrtStatus* make_status(OrtErrorCode code, const char* message) noexcept {
  try {
    return new OrtStatus{code, message == nullptr ? "" : message};
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  }
}

void fill_status_slots(OrtApi& api) {
  api.CreateStatus = &make_status;
  api.GetErrorCode = [](const OrtStatus* status) noexcept {
    return status == nullptr ? ORT_OK : status->code;
  };
  api.GetErrorMessage = [](const OrtStatus* status) noexcept {
    return status == nullptr ? "" : status->message.c_str();
  };
  api.ReleaseStatus = [](OrtStatus* status) {
    if (status != out_of_memory()) {
      delete status;
    }
  };
}

/// A slot that has no status to give does nothing, or gives zero or null. So the tables for
/// training, editing and compiling are null, as in a build of ONNX Runtime that lacks them.
template <class Message, class Result, class... Given>
Result lacking(Given... /*given*/) noexcept {
  if constexpr (std::same_as<Result, OrtStatus*>) {
    return make_status(ORT_NOT_IMPLEMENTED, Message()());
  } else {
    return Result();
  }
}

template <class Message, class Result, class... Given>
auto lacking_like(Result (* /*slot*/)(Given...), Message /*message*/) {
  return &lacking<Message, Result, Given...>;
}

OrtApi make_table() {
  OrtApi api{};

  // NOLINTNEXTLINE(bugprone-macro-parentheses): it is a member's name
#define HEADRACE_SLOT(name) \
  api.name = lacking_like(api.name, [] { return "Headrace does not implement " #name; });
#include "slot_names.inc"
#undef HEADRACE_SLOT

  for (const auto fill_slots :
       {fill_status_slots, fill_environment_slots, fill_option_slots, fill_memory_slots,
        fill_type_slots, fill_tensor_slots, fill_string_slots, fill_container_slots,
        fill_session_slots, fill_metadata_slots, fill_call_slots, fill_binding_slots}) {
    fill_slots(api);
  }
  return api;
}

static_assert(sizeof(OrtApi) == HEADRACE_SLOT_COUNT * sizeof(void*),
              "the header declares a slot in a way that cmake/onnxruntime.cmake does not know");

/// Each version only adds slots at the end.
const OrtApi* get_api(std::uint32_t version) noexcept {
  static const OrtApi api = make_table();
  return version >= 1 && version <= ORT_API_VERSION ? &api : nullptr;
}

/// Bindings compare it with the release that they were built for.
const char* get_version_string() noexcept {
  return HEADRACE_ORT_RELEASE;
}

}  // namespace

OrtStatus* status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const std::exception& error) {
    return make_status(static_cast<OrtErrorCode>(ort::status_of(error)), error.what());
  } catch (...) {
    return make_status(ORT_FAIL, "an exception of unknown type");
  }
}

}  // namespace headrace::c_api

// The library's two symbols, under private names. A program asks for each with the version of the
// release that it was linked with, so the last line gives them all of those.

extern "C" [[gnu::visibility("default")]] const OrtApiBase* headrace_get_api_base() noexcept {
  static constexpr OrtApiBase base{&headrace::c_api::get_api, &headrace::c_api::get_version_string};
  return &base;
}

extern "C" [[gnu::visibility("default")]] OrtStatus* headrace_append_cpu_provider(
    OrtSessionOptions* options, int /*use_arena*/) noexcept {
  return headrace::c_api::get_api(1)->EnableCpuMemArena(options);
}

#include "symbol_versions.inc"
