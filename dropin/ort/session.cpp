#include "ort/session.h"

#include <fmt/format.h>

#include <functional>
#include <limits>
#include <set>
#include <utility>

#include "headrace/error_code.h"
#include "ort/profiler.h"
#include "ort/status.h"

namespace headrace::ort {
namespace {

/// The result refers to both arguments, and notes in `replaced` the external initializers that the
/// model has.
LoadOptions to_load_options(const SessionOptions& options, std::set<std::string>& replaced) {
  LoadOptions result{
      .optimize = options.graph_optimization_level != SessionOptions::no_optimization,
      .external_data = options.external_files,
      .checksum = options.checksum};

  if (options.intra_op_num_threads > 0) {
    result.threads = options.intra_op_num_threads;
  }

  result.find_initializer = [&](const std::string& name) {
    Tensor found;
    if (options.external_initializers.contains(name)) {
      replaced.insert(name);
      found = options.external_initializers.at(name);
    }
    return options.initializers.contains(name) ? options.initializers.at(name) : found;
  };

  if (!options.sizes_by_name.empty() || !options.sizes_by_denotation.empty()) {
    result.override_dimension = std::bind_front(&SessionOptions::overridden, &options);
  }
  return result;
}

/// One setting serves all of a program's models, so those that cannot skip padding run as usual.
template <class Origin>
Model load_skipping_if_allowed(const Origin& origin, LoadOptions options) {
  options.skip_padding = options.skip_padding && options.optimize;
  try {
    return Model::load(origin, options);
  } catch (const UnsupportedError&) {
    if (!std::exchange(options.skip_padding, false)) {
      throw;
    }
  }
  return Model::load(origin, options);
}

bool is_there(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::exists(path, error);
}

bool is_there(std::span<const std::byte> /*bytes*/) {
  return true;
}

/// To ONNX Runtime, an initializer that does not fit or a data file that is missing is a plain
/// failure.
template <class Origin>
Model load_model(const Origin& origin, const LoadOptions& options) {
  try {
    return load_skipping_if_allowed(origin, options);
  } catch (const InputError& error) {
    throw StatusError(StatusCode::fail, error.what());
  } catch (const NoSuchFile& error) {
    throw StatusError(is_there(origin) ? StatusCode::fail : StatusCode::no_such_file, error.what());
  }
}

}  // namespace

template <class Origin>
Session Session::load_from(const Origin& origin, const SessionOptions& options) {
  const auto profiler =
      options.enable_profiling ? std::make_shared<Profiler>(options.profile_file_prefix) : nullptr;

  std::set<std::string> replaced;
  LoadOptions load_options = to_load_options(options, replaced);
  apply_entries(with_process_defaults(options.entries), load_options);
  Session session(load_model(origin, load_options));

  for (const auto& [name, tensor] : options.external_initializers) {
    if (!replaced.contains(name)) {
      throw StatusError(StatusCode::fail,
                        fmt::format("the model has no initializer named '{}'", name));
    }
  }

  session.profiler_ = profiler;
  if (profiler != nullptr) {
    profiler->on_load();
  }
  return session;
}

Session Session::load(const std::filesystem::path& path, const SessionOptions& options) {
  return load_from(path, options);
}

Session Session::load(std::span<const std::byte> bytes, const SessionOptions& options) {
  return load_from(bytes, options);
}

Session::Session(Model model) : model_(std::move(model)) {}

std::int64_t Session::model_version() const {
  return model_.provenance().version.value_or(std::numeric_limits<std::int64_t>::max());
}

headrace::RunOptions Session::call_options(const RunOptions* options) const {
  headrace::RunOptions result;
  if (profiler_ != nullptr && profiler_->is_recording()) {
    result.observer = profiler_;
  }
  if (options != nullptr) {
    result.stop_token = options->stop_token();
  }

  if (result.stop_token.stop_requested()) {
    throw Cancelled("the call was not started, since its options have terminate set");
  }
  return result;
}

std::uint64_t Session::profiling_start_time_ns() const {
  return profiler_ == nullptr ? 0 : profiler_->start_time_ns();
}

std::string Session::end_profiling() const {
  return profiler_ == nullptr ? "" : profiler_->end();
}

}  // namespace headrace::ort
