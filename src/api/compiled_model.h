#pragma once

#include <mutex>

#include "api/calls/arguments.h"
#include "base/errors.h"
#include "extension/mock_messages.h"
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

  /// Calls `action` with an executor of its own and the checked inputs, defaults filled in.
  template <class Action>
  auto with_executor(std::span<const Tensor> inputs, const Action& action) const {
    std::vector<Tensor> completed;
    const Loaded& loaded = choose_program(inputs, completed);
    check_inputs(accepted_inputs_, inputs);
    bring_within_reach(loaded.program->program(), inputs, completed);

    try {
      const IdlePool<Executor>::Lease executor(loaded.executors, *loaded.program);
      return action(*executor, inputs);
    } catch (InputError& error) {
      if (!inputs.empty()) {
        reword(error,
               fmt::format("{}; {}", error.what(), describe_inputs(accepted_inputs_, inputs)));
      }
      mention_guesses(error, loaded.summary.mocked);
      throw;
    }
  }

 private:
  struct Loaded {
    std::optional<LoadedProgram> program;
    mutable IdlePool<Executor> executors;
    std::vector<Facts> outputs;
    Summary summary;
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

  /// With the defaults as constants.
  Loaded folded_;
  std::unique_ptr<Overrides> overrides_;
};

}  // namespace headrace
