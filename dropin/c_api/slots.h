#pragma once

#include <fmt/format.h>
#include <onnxruntime_c_api.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tuple>

#include "ort/status.h"

// `OrtApi` is a table of C functions. Each file here fills the slots of one subject with plain
// lambdas, and `fill` makes a C function of each:
//
//     fill(api.GetDimensionsCount, [](const OrtTensorTypeAndShapeInfo& info) { return info.rank();
//     });
//
// - A pointer that the lambda takes as a reference or a string is checked not to be null.
// - What the lambda returns goes to the slot's last argument. A `unique_ptr` becomes the caller's.
// - What it throws becomes the status.

namespace headrace::c_api {

void fill_environment_slots(OrtApi& api);
void fill_option_slots(OrtApi& api);
void fill_memory_slots(OrtApi& api);
void fill_type_slots(OrtApi& api);
void fill_tensor_slots(OrtApi& api);
void fill_string_slots(OrtApi& api);
void fill_container_slots(OrtApi& api);
void fill_session_slots(OrtApi& api);
void fill_metadata_slots(OrtApi& api);
void fill_call_slots(OrtApi& api);
void fill_binding_slots(OrtApi& api);

/// Only within a handler.
OrtStatus* status_of_current_exception() noexcept;

template <class... Arguments>
[[noreturn]] void refuse(ort::StatusCode code, fmt::format_string<Arguments...> format,
                         Arguments&&... arguments) {
  throw ort::StatusError(code, fmt::format(format, std::forward<Arguments>(arguments)...));
}

template <class... Arguments>
[[noreturn]] void refuse_argument(fmt::format_string<Arguments...> format,
                                  Arguments&&... arguments) {
  refuse(ort::StatusCode::invalid_argument, format, std::forward<Arguments>(arguments)...);
}

template <class T>
T* non_null(T* pointer) {
  if (pointer == nullptr) {
    refuse_argument("a pointer that is required is null");
  }
  return pointer;
}

/// The pointer may be null if there are no items.
template <class T>
std::span<T> list_at(T* items, std::size_t count) {
  return {count == 0 ? items : non_null(items), count};
}

namespace detail {

template <class Wanted, class Given>
Wanted adapt(Given given) {
  if constexpr (std::is_reference_v<Wanted>) {
    return *non_null(given);
  } else if constexpr (std::same_as<Wanted, std::string_view>) {
    return non_null(given);
  } else {
    return given;
  }
}

template <class Function, class Result, class... Wanted, class... Given>
void call(Result (Function::* /*method*/)(Wanted...) const, const std::tuple<Given...>& given) {
  static_assert(sizeof...(Given) == sizeof...(Wanted) + (std::is_void_v<Result> ? 0 : 1));

  const auto call_with = [&]<std::size_t... Index>(std::index_sequence<Index...> /*indices*/) {
    return Function()(adapt<Wanted>(std::get<Index>(given))...);
  };

  if constexpr (std::is_void_v<Result>) {
    call_with(std::index_sequence_for<Wanted...>());
  } else {
    auto& out = *non_null(std::get<sizeof...(Wanted)>(given));
    if constexpr (requires(Result result) { result.release(); }) {
      out = call_with(std::index_sequence_for<Wanted...>()).release();
    } else {
      out = call_with(std::index_sequence_for<Wanted...>());
    }
  }
}

}  // namespace detail

template <class Function, class... Given>
void fill(OrtStatus* (*&slot)(Given...) noexcept, Function /*function*/) {
  slot = [](Given... given) noexcept -> OrtStatus* {
    try {
      detail::call(&Function::operator(), std::tuple(given...));
      return nullptr;
    } catch (...) {
      return status_of_current_exception();
    }
  };
}

/// For a setting that only tunes ONNX Runtime, or that tells it what Headrace has no use for.
template <class Object, class... Others>
void accept(OrtStatus* (*&slot)(Object*, Others...) noexcept) {
  fill(slot, [](Object& /*object*/, Others... /*others*/) {});
}

/// For the slot that makes an object with no arguments.
template <class Object>
void fill_create(OrtStatus* (*&slot)(Object**) noexcept) {
  fill(slot, [] { return std::make_unique<Object>(); });
}

template <class Object>
void fill_release(void (*&slot)(Object*)) {
  slot = [](Object* object) { delete object; };
}

}  // namespace headrace::c_api
