#include "api/sessions/session_file.h"

#include <xxhash.h>

#include <charconv>

#include "base/data_types.h"
#include "base/errors.h"
#include "base/layout.h"

namespace headrace {
namespace {

const std::string format_name = "headrace.session";
const std::string format_version = "2";

/// It lacks only what calls have shown of a variable.
const std::string first_version = "1";

// Prefixes: the first of a tensor's name, and the others of a key of the metadata.
const std::string start_prefix = "__start__.";
const std::string type_prefix = "type.";
const std::string at_start_prefix = "at_start.";
const std::string default_start_prefix = "default_start.";
const std::string axis_prefix = "growing_axis.";
const std::string recurrent_prefix = "recurrent.";

Tensor retyped(const Tensor& tensor, DataType dtype) {
  return {dtype, tensor.shape(), tensor.strides(), tensor.data(), tensor.owner()};
}

void put(Safetensors& file, const std::string& name, const Tensor& tensor) {
  if (Safetensors::can_hold(tensor.dtype())) {
    file.tensors[name] = tensor;
  } else {
    file.tensors[name] = retyped(tensor, DataType::uint8);
    file.metadata[type_prefix + name] = name_of(tensor.dtype());
  }
}

/// No tensor if there is none of that name.
Tensor get(const Safetensors& file, const std::string& name) {
  const auto tensor = file.tensors.find(name);
  const auto type = file.metadata.find(type_prefix + name);
  if (tensor == file.tensors.end() || type == file.metadata.end()) {
    return tensor == file.tensors.end() ? Tensor() : tensor->second;
  }

  const auto* dtype = std::ranges::find(narrow_data_types, type->second,
                                        [](DataType narrow) { return name_of(narrow); });
  if (dtype == narrow_data_types.end() || tensor->second.dtype() != DataType::uint8) {
    fail<InputError>("tensor '{}' cannot be read as {}", name, type->second);
  }
  return retyped(tensor->second, *dtype);
}

Variable::History history_of(const Safetensors& file, const std::string& name) {
  Variable::History history{.is_recurrent = file.metadata.contains(recurrent_prefix + name)};

  if (const auto found = file.metadata.find(axis_prefix + name); found != file.metadata.end()) {
    const std::string& text = found->second;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, history.growing_axis.emplace()) !=
        std::from_chars_result{end, std::errc()}) {
      fail<InputError>("'{}' is not an axis of '{}'", text, name);
    }
  }
  return history;
}

void require_sound(const Safetensors& file) {
  const auto entry = [&](const std::string& key) {
    return file.metadata.contains(key) ? file.metadata.at(key) : "";
  };

  if (entry("format") != format_name) {
    throw InputError("it is a safetensors file, but not one that a session saved");
  }
  if (entry("version") != format_version && entry("version") != first_version) {
    fail<InputError>("its format has version '{}', and this Headrace reads only up to version {}",
                     entry("version"), format_version);
  }
  if (entry("checksum") != checksum_of(file)) {
    throw InputError("its contents do not match its checksum, so it is damaged");
  }
}

}  // namespace

std::string checksum_of(const Safetensors& file) {
  std::uint64_t sum = 0;
  const auto add = [&](const void* bytes, std::size_t count) {
    sum = XXH3_64bits_withSeed(bytes, count, sum);
  };

  for (const auto& [key, value] : file.metadata) {
    if (key != "checksum") {
      add(key.data(), key.size());
      add(value.data(), value.size());
    }
  }

  for (const auto& [name, tensor] : file.tensors) {
    const auto type = static_cast<std::uint8_t>(tensor.dtype());
    add(name.data(), name.size());
    add(&type, sizeof(type));
    add(tensor.shape().data(), tensor.shape().size() * sizeof(std::int64_t));
    add(tensor.data(), tensor.element_count() * size_of(tensor.dtype()));
  }
  return fmt::format("{:016x}", sum);
}

Snapshots snapshots_of(const Safetensors& file) {
  require_sound(file);

  Snapshots snapshots;
  for (const auto& [name, tensor] : file.tensors) {
    if (!name.starts_with(start_prefix)) {
      const Tensor value = get(file, name);
      const bool is_at_start = file.metadata.contains(at_start_prefix + name);

      snapshots[name] = {.value = value,
                         .start = is_at_start ? value : get(file, start_prefix + name),
                         .is_at_start = is_at_start,
                         .has_default_start = file.metadata.contains(default_start_prefix + name),
                         .history = history_of(file, name)};
    }
  }
  return snapshots;
}

Safetensors file_of(const Snapshots& snapshots) {
  Safetensors file{.metadata = {{"format", format_name}, {"version", format_version}}};

  for (const auto& [name, snapshot] : snapshots) {
    if (name.starts_with(start_prefix)) {
      fail<InputError>("the name '{}' is reserved", name);
    }

    put(file, name, snapshot.value);
    if (snapshot.start && !snapshot.is_at_start) {
      put(file, start_prefix + name, snapshot.start);
    }
    if (snapshot.is_at_start) {
      file.metadata[at_start_prefix + name] = "true";
    }
    if (snapshot.has_default_start) {
      file.metadata[default_start_prefix + name] = "true";
    }
    if (snapshot.history.growing_axis) {
      file.metadata[axis_prefix + name] = std::to_string(*snapshot.history.growing_axis);
    }
    if (snapshot.history.is_recurrent) {
      file.metadata[recurrent_prefix + name] = "true";
    }
  }

  file.metadata["checksum"] = checksum_of(file);
  return file;
}

}  // namespace headrace
