#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "headrace/data_type.h"
#include "headrace/error.h"

template <>
struct fmt::formatter<headrace::DataType> : fmt::formatter<fmt::string_view> {
  auto format(headrace::DataType dtype, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(headrace::name_of(dtype), context);
  }
};

namespace headrace {

/// Throws an `ErrorType` with a formatted message.
template <class ErrorType, class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw ErrorType(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// Changes the message of an error in flight, so that `throw;` keeps its class.
inline void reword(Error& error, const std::string& message) {
  static_cast<std::runtime_error&>(error) = std::runtime_error(message);
}

/// Puts the place where an error happened in front of its message, unless it is there already.
inline void add_context(Error& error, std::string_view place) {
  if (!std::string_view(error.what()).starts_with(place)) {
    reword(error, fmt::format("{}: {}", place, error.what()));
  }
}

}  // namespace headrace
