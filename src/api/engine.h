#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/summary.h"
#include "graph/source.h"
#include "headrace/model.h"
#include "runtime/call.h"

namespace headrace {

class ExecutorPool;
struct Registries;

/// A loaded model, with inputs and outputs by position. `Model`, the Python package and the command
/// are thin fronts on it. Every method is safe from many threads.
class Engine : public std::enable_shared_from_this<Engine> {
 public:
  /// Takes the source the whole way: checks it, rewrites it, lowers it and runs its load stage.
  Engine(ModelSource source, const LoadOptions& options);

  /// The same with other registries and any device, both of which must outlive it.
  Engine(ModelSource source, const LoadOptions& options, const Registries& registries,
         const Device& device);

  ~Engine();

  const std::vector<ValueInfo>& inputs() const { return inputs_; }

  /// The inputs, then those that have a default. `input_index` counts among these.
  const std::vector<ValueInfo>& accepted_inputs() const { return accepted_inputs_; }

  const std::vector<ValueInfo>& outputs() const { return outputs_; }

  const std::map<std::string, std::string>& metadata() const { return metadata_; }

  const Summary& summary() const { return summary_; }

  /// These throw an `InputError` that lists the names that the model has.
  std::size_t input_index(std::string_view name) const;
  std::size_t output_index(std::string_view name) const;

  /// Takes one entry per input, or else per accepted input, and one per output. An input that is no
  /// tensor has its default, or is reported as missing. All checks on inputs and on the caller's
  /// buffers happen in here.
  void run(std::span<const Tensor> inputs, std::span<CallOutput> outputs,
           const Call& call = {}) const;

  /// Queues the same on the first of `queues`, or on the engine's own if there is none. Further
  /// ones are for the further logical streams.
  std::shared_ptr<Task> submit(std::vector<Tensor> inputs, std::vector<CallOutput> outputs,
                               Deadline deadline,
                               std::span<const std::shared_ptr<TaskQueue>> queues) const;

  Plan plan(const std::map<std::string, PlanInput>& inputs) const;

 private:
  /// What it takes to lower the model again, with its defaults as inputs.
  struct Overrides {
    ModelSource source;
    std::vector<Tensor> defaults;
    std::once_flag is_lowered;
    std::unique_ptr<ExecutorPool> executors;
  };

  struct Compiled;

  Compiled compile(ModelSource source) const;
  void keep_for_overrides(const ModelSource& source);

  /// Calls `action` with an executor of its own and the checked inputs, defaults filled in.
  template <class Action>
  auto with_executor(std::span<const Tensor> inputs, const Action& action) const;

  const Registries& registries_;
  const Device& device_;
  LoadOptions options_;
  std::vector<ValueInfo> inputs_;
  std::vector<ValueInfo> accepted_inputs_;
  std::vector<ValueInfo> outputs_;
  std::map<std::string, std::string> metadata_;
  Summary summary_;
  std::unique_ptr<ExecutorPool> executors_;
  std::unique_ptr<Overrides> overrides_;
  std::shared_ptr<TaskQueue> own_queue_;
};

}  // namespace headrace
