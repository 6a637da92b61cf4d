#include "ort/options.h"

#include <fmt/format.h>

#include <filesystem>

#include "ort/status.h"

namespace headrace::ort {
namespace {

[[noreturn]] void refuse_argument(const std::string& message) {
  throw StatusError(StatusCode::invalid_argument, message);
}

void add_tensor(TensorMap& tensors, const std::string& name, const Tensor& value) {
  if (!value.is_array()) {
    refuse_argument(fmt::format("the initializer '{}' must be a tensor", name));
  }
  if (tensors.contains(name)) {
    refuse_argument(fmt::format("the initializer '{}' has been added already", name));
  }
  tensors.set(name, value);
}

std::string in_lower_case(std::string text) {
  for (char& letter : text) {
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return text;
}

}  // namespace

void add_entry(ConfigEntries& entries, const std::string& key, const std::string& value) {
  if (key.empty()) {
    refuse_argument("the key of a config entry is empty");
  }
  entries[key] = value;
}

void SessionOptions::add_initializer(const std::string& name, const Tensor& value) {
  add_tensor(initializers, name, value);
}

void SessionOptions::add_external_initializer(const std::string& name, const Tensor& value) {
  add_tensor(external_initializers, name, value);
}

void SessionOptions::add_external_file(const std::string& location,
                                       std::span<const std::byte> contents) {
  const std::string plain = std::filesystem::path(location).lexically_normal().string();
  if (!external_files.emplace(plain, contents).second) {
    refuse_argument(fmt::format("the file '{}' has been added already", location));
  }

  // A model may spell it either way.
  external_files.emplace("./" + plain, contents);
  external_files.emplace(location, contents);
}

void SessionOptions::add_size_by_name(const std::string& name, std::int64_t size) {
  sizes_by_name.emplace(name, size);
}

void SessionOptions::add_size_by_denotation(const std::string& denotation, std::int64_t size) {
  sizes_by_denotation.emplace(in_lower_case(denotation), size);
}

Dimension SessionOptions::overridden(const Dimension& declared,
                                     const std::string& denotation) const {
  Dimension result = declared;
  if (const auto* name = std::get_if<std::string>(&declared);
      name != nullptr && sizes_by_name.contains(*name)) {
    result = sizes_by_name.at(*name);
  }

  const auto found = sizes_by_denotation.find(in_lower_case(denotation));
  if (denotation.empty() || found == sizes_by_denotation.end()) {
    return result;
  }

  if (const auto* size = std::get_if<std::int64_t>(&result);
      size != nullptr && *size != found->second) {
    refuse_argument(fmt::format("an axis denoted {} has the size {}, so it cannot be fixed at {}",
                                denotation, *size, found->second));
  }
  return found->second;
}

void RunOptions::set_terminate(bool is_set) {
  const std::scoped_lock lock(mutex_);
  if (is_set) {
    stop_source_.request_stop();
  } else if (stop_source_.stop_requested()) {
    stop_source_ = std::stop_source();
  }
}

std::stop_token RunOptions::stop_token() const {
  const std::scoped_lock lock(mutex_);
  return stop_source_.get_token();
}

}  // namespace headrace::ort
