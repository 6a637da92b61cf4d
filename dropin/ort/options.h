#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <stop_token>
#include <string>

#include "headrace/tensor.h"
#include "ort/config_entries.h"

// The options that have an effect. A front end keeps the others itself, if it has to give them
// back. Every `add` throws `StatusError` for what ONNX Runtime refuses at that point.

namespace headrace::ort {

/// Adds the entry, or replaces the one of that key.
void add_entry(ConfigEntries& entries, const std::string& key, const std::string& value);

/// Memory that is added must last until the last session has been made, which takes a copy.
struct SessionOptions {
  /// `ORT_DISABLE_ALL`. The other levels are all alike.
  static constexpr int no_optimization = 0;

  /// Takes the place of the initializer of that name, in any model that has one.
  void add_initializer(const std::string& name, const Tensor& value);

  /// The same for one that the model must have.
  void add_external_initializer(const std::string& name, const Tensor& value);

  /// The contents of an external data file, by the location that the model gives.
  void add_external_file(const std::string& location, std::span<const std::byte> contents);

  /// Fixes the size of the inputs' axes of that name. Of two for one name, the first holds.
  void add_size_by_name(const std::string& name, std::int64_t size);

  /// The case of a denotation does not matter.
  void add_size_by_denotation(const std::string& denotation, std::int64_t size);

  /// What those two make of an input's axis. Throws `StatusError` if they contradict each other or
  /// the model.
  Dimension overridden(const Dimension& declared, const std::string& denotation) const;

  /// With 0 or less, as many as the process may run at once.
  int intra_op_num_threads = 0;
  int graph_optimization_level = 99;

  bool enable_profiling = false;
  std::string profile_file_prefix = "onnxruntime_profile_";

  /// As in `LoadOptions`.
  bool checksum = false;

  ConfigEntries entries;
  TensorMap initializers;
  TensorMap external_initializers;
  std::map<std::string, std::span<const std::byte>> external_files;
  std::map<std::string, std::int64_t> sizes_by_name;
  std::map<std::string, std::int64_t> sizes_by_denotation;
};

/// Any number of calls may share these, and any thread may terminate them.
class RunOptions {
 public:
  /// While it is set, calls with these options stop, those under way too.
  void set_terminate(bool is_set);

  /// For a call that starts now.
  std::stop_token stop_token() const;

  /// None of ONNX Runtime's changes a result on the CPU, so they are only kept.
  ConfigEntries entries;

 private:
  mutable std::mutex mutex_;
  std::stop_source stop_source_;
};

}  // namespace headrace::ort
