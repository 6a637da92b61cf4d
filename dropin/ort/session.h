#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "headrace/model.h"
#include "ort/options.h"

namespace headrace::ort {

class Profiler;

/// ONNX Runtime's `InferenceSession`. A front end binds a call's arguments to `model` itself, runs
/// it with `call_options`, and reports what anything here throws by `status_of`. Every method is
/// safe from many threads.
class Session {
 public:
  static Session load(const std::filesystem::path& path, const SessionOptions& options);
  static Session load(std::span<const std::byte> bytes, const SessionOptions& options);

  /// Around a model that has been loaded in another way.
  explicit Session(Model model);

  const Model& model() const { return model_; }

  /// That of the metadata, whose other fields are in the model's provenance.
  std::int64_t model_version() const;

  /// For a call that starts now. `options` may be null. Throws if they have terminate set.
  headrace::RunOptions call_options(const RunOptions* options) const;

  /// As the methods of `Profiler`. Without profiling, they give 0 and no name.
  std::uint64_t profiling_start_time_ns() const;
  std::string end_profiling() const;

 private:
  template <class Origin>
  static Session load_from(const Origin& origin, const SessionOptions& options);

  Model model_;
  std::shared_ptr<Profiler> profiler_;
};

}  // namespace headrace::ort
