#pragma once

#include <mutex>

#include "api/calls/arguments.h"
#include "base/errors.h"
#include "graph/source.h"
#include "headrace/model.h"
#include "headrace/summary.h"
#include "lowering/lower.h"
#include "rewrite/liveness/liveness.h"
#include "runtime/executor.h"
#include "runtime/memory/idle_pool.h"

namespace headrace {

class Plugins;

/// One source, taken the whole way: checked, rewritten, lowered and loaded. Safe from many threads.
class CompiledModel {
 public:
  /// `variables` and `plugins` must outlive it. `listener` may be null, and is told of nothing
  /// after this.
  CompiledModel(ModelSource source, const Target& target, const LoadOptions& options,
                OutputRequests requests, std::span<const VariableUse> variables,
                const Plugins& plugins, LoweringListener* listener);

  /// The source's inputs, then those that have a default.
  const std::vector<ValueInfo>& accepted_inputs() const { return accepted_inputs_; }

  const std::vector<Facts>& output_facts() const { return folded_.outputs; }

  const Summary& summary() const { return folded_.summary; }

  /// For each output, the input that a caller may bind to the same buffer, if any.
  const std::vector<std::optional<std::size_t>>& updated_inputs() const { return updated_inputs_; }

  /// Whether a node has an effect, so that the order of calls matters.
  bool has_effect() const { return folded_.has_effect; }

 private:
  friend class Execution;

  struct Loaded {
    std::optional<LoadedProgram> program;
    mutable IdlePool<Executor> executors;
    std::vector<Facts> outputs;
    Summary summary;
    bool has_effect = false;
  };

  /// What it takes to lower the model again, with its defaults as inputs.
  struct Overrides {
    ModelSource source;
    std::vector<Tensor> defaults;
    std::once_flag is_lowered;
    Loaded loaded;
  };

  std::unique_ptr<Graph> import_source(ModelSource source, Summary& summary) const;
  Program lower_source(ModelSource source, Loaded& loaded, LoweringListener* listener) const;
  void load(ModelSource source, Loaded& loaded, LoweringListener* listener = nullptr) const;
  void keep_for_overrides(const ModelSource& source);

  /// Makes `inputs` those of that program, in `completed` if it takes defaults.
  const Loaded& choose_program(std::span<const Tensor>& inputs,
                               std::vector<Tensor>& completed) const;

  /// Likewise, with a copy on the host of each that is on a device where the program cannot use it:
  /// one whose values decide a shape, or a variable that a model on another device has assigned.
  /// Booleans that are neither 0 nor 1 get a copy too.
  void bring_within_reach(const Program& program, std::span<const Tensor>& inputs,
                          std::vector<Tensor>& completed) const;

  Target target_;
  const Plugins& plugins_;
  std::optional<Mock> mock_;
  bool optimizes_;
  OutputRequests requests_;
  std::span<const VariableUse> variables_;

  std::size_t input_count_;
  std::vector<ValueInfo> accepted_inputs_;
  std::vector<std::optional<std::size_t>> updated_inputs_;

  /// With the defaults as constants.
  Loaded folded_;
  std::unique_ptr<Overrides> overrides_;
};

/// An executor for one call, and that call's checked inputs, defaults filled in.
class Execution {
 public:
  /// The inputs must outlive it.
  Execution(const CompiledModel& model, std::span<const Tensor> inputs);

  Executor& executor() const { return **executor_; }

  std::span<const Tensor> inputs() const { return inputs_; }

  /// Runs `action`, and has an `InputError` say what the inputs were.
  template <class Action>
  decltype(auto) explaining_errors(const Action& action) const {
    try {
      return action();
    } catch (InputError& error) {
      explain(error);
      throw;
    }
  }

 private:
  void explain(InputError& error) const;

  const CompiledModel& model_;
  std::span<const Tensor> inputs_;
  std::vector<Tensor> completed_;
  const CompiledModel::Loaded& loaded_;
  std::optional<IdlePool<Executor>::Lease> executor_;
};

}  // namespace headrace
