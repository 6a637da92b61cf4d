#include "ort/config_entries.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <optional>
#include <sstream>
#include <string_view>

#include "ort/status.h"

namespace headrace::ort {
namespace {

constexpr const char* folder_key = "session.model_external_initializers_file_folder_path";
constexpr const char* precision_key = "headrace.precision";
constexpr const char* skip_padding_key = "headrace.skip_padding";
constexpr const char* plugins_key = "headrace.plugins";
constexpr const char* seed_key = "headrace.seed";

constexpr const char* precision_variable = "HEADRACE_PRECISION";
constexpr const char* skip_padding_variable = "HEADRACE_SKIP_PADDING";
constexpr const char* plugins_variable = "HEADRACE_PLUGINS";

/// Between the paths of plugins, as in `PATH`.
constexpr char path_separator = ':';

struct Refusal {
  std::string_view key;
  std::string_view value;
  std::string_view reason;
  StatusCode code = StatusCode::not_implemented;
};

constexpr auto refusals = std::to_array<Refusal>({
    {"mlas.qnbit.force_fp32", "1", "MatMulNBits computes as its accuracy_level says"},
    {"optimization.enable_cast_chain_elimination", "1", "every Cast rounds as the model says"},
    {"optimization.enable_gelu_approximation", "1", "GELU is computed as the model says"},
    {"session.compile_only", "1", "it writes no compiled models"},
    {"session.disable_cpu_ep_fallback", "1", "the CPU is the only provider", StatusCode::fail},
    {"session.enable_quant_qdq_cleanup", "1", "every QuantizeLinear rounds as the model says"},
    {"session.gqa_value_layout", "BNHS", "a cache has the layout that the model says"},
    {"session.load_model_format", "ORT", "it reads only ONNX files"},
    {"session.set_denormal_as_zero", "1", "it does not flush subnormal numbers to zero"},
});

struct ProcessSeed {
  std::mutex mutex;
  std::optional<std::int64_t> value;
};

ProcessSeed& process_seed() {
  static ProcessSeed seed;
  return seed;
}

[[noreturn]] void refuse_value(std::string_view key, std::string_view value,
                               std::string_view expected) {
  throw StatusError(StatusCode::invalid_argument,
                    fmt::format("{} must be {}, but is '{}'", key, expected, value));
}

std::vector<Plugin> parse_plugins(const std::string& paths) {
  std::vector<Plugin> plugins;
  std::istringstream list(paths);
  for (std::string path; std::getline(list, path, path_separator);) {
    if (!path.empty()) {
      plugins.emplace_back(std::filesystem::path(path));
    }
  }
  return plugins;
}

std::string list_absolute_paths(const std::vector<Plugin>& plugins) {
  std::string result;
  for (const Plugin& plugin : plugins) {
    result += std::filesystem::absolute(std::get<std::filesystem::path>(plugin)).string();
    result += path_separator;
  }
  return result;
}

std::int64_t parse_seed(const std::string& text) {
  std::int64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error != std::errc() || end != text.data() + text.size()) {
    refuse_value(seed_key, text, "an integer");
  }
  return seed;
}

void apply_own_entry(const std::string& key, const std::string& value, LoadOptions& options) {
  if (key == precision_key) {
    options.precision = value;
  } else if (key == skip_padding_key) {
    if (value != "0" && value != "1") {
      refuse_value(key, value, "0 or 1");
    }
    options.skip_padding = value == "1";
  } else if (key == plugins_key) {
    options.plugins = parse_plugins(value);
  } else if (key == seed_key) {
    options.seed = parse_seed(value);
  } else {
    throw StatusError(StatusCode::invalid_argument,
                      fmt::format("there is no config entry {}; Headrace's are {}, {}, {} and {}",
                                  key, precision_key, skip_padding_key, plugins_key, seed_key));
  }
}

}  // namespace

void set_seed(std::int64_t seed) {
  const std::scoped_lock lock(process_seed().mutex);
  process_seed().value = seed;
}

ConfigEntries with_process_defaults(ConfigEntries entries) {
  const auto inherit = [&](const char* key, const char* variable, const char* fallback) {
    if (!entries.contains(key)) {
      const char* value = std::getenv(variable);
      entries[key] = value == nullptr || *value == '\0' ? fallback : value;
    }
  };
  inherit(precision_key, precision_variable, "fp32");
  inherit(skip_padding_key, skip_padding_variable, "0");
  inherit(plugins_key, plugins_variable, "");

  entries[plugins_key] = list_absolute_paths(parse_plugins(entries[plugins_key]));
  if (const auto folder = entries.find(folder_key);
      folder != entries.end() && !folder->second.empty()) {
    folder->second = std::filesystem::absolute(folder->second).string();
  }

  const std::scoped_lock lock(process_seed().mutex);
  if (const std::optional<std::int64_t> seed = process_seed().value) {
    entries.emplace(seed_key, std::to_string(*seed));
  }
  return entries;
}

std::map<std::string, std::string> to_environment(const LoadOptions& options) {
  std::map<std::string, std::string> variables;
  if (options.precision != LoadOptions().precision) {
    variables[precision_variable] = options.precision;
  }
  if (options.skip_padding) {
    variables.emplace(skip_padding_variable, "1");
  }
  if (!options.plugins.empty()) {
    variables[plugins_variable] = list_absolute_paths(options.plugins);
  }
  return variables;
}

void apply_entries(const ConfigEntries& entries, LoadOptions& options) {
  for (const Refusal& refusal : refusals) {
    if (const auto entry = entries.find(refusal.key);
        entry != entries.end() && entry->second == refusal.value) {
      throw StatusError(refusal.code,
                        fmt::format("Headrace cannot honour the config entry {}={}: {}",
                                    refusal.key, refusal.value, refusal.reason));
    }
  }

  for (const auto& [key, value] : entries) {
    if (key.starts_with("headrace.")) {
      apply_own_entry(key, value, options);
    } else if (key == folder_key) {
      options.external_data_folder = value;
    } else if (key == "session.disable_quant_qdq" && value == "1") {
      // That keeps the operators between DequantizeLinear and QuantizeLinear in floats.
      options.optimize = false;
    }
  }
}

}  // namespace headrace::ort
