#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/calls/arguments.h"
#include "base/memory_budget.h"
#include "extension/plugins.h"
#include "graph/variables.h"
#include "headrace/model.h"
#include "headrace/summary.h"
#include "onnx/reader.h"
#include "runtime/memory/idle_pool.h"
#include "runtime/program/call.h"

namespace headrace {

class CompiledModel;
class Execution;
class Lockstep;
class LoweringListener;
class ShapePlan;
class Transaction;
struct Registries;

/// A loaded model, with inputs and outputs by position. `Model` and `BoundCall` are its public
/// faces. Every method is safe from many threads.
class Engine : public std::enable_shared_from_this<Engine> {
 public:
  /// `listener` follows the lowering; for a merged decoder, that of the graph with a past.
  Engine(ModelSource source, const LoadOptions& options, LoweringListener* listener = nullptr,
         Provenance provenance = {});

  /// The same with other registries and any device, both of which must outlive it.
  Engine(ModelSource source, const LoadOptions& options, const Registries& registries,
         const Device& device, LoweringListener* listener = nullptr);

  ~Engine();

  const std::vector<ValueInfo>& inputs() const { return inputs_; }

  /// The inputs, then the variables, then those that have a default. `input_names` counts these.
  const std::vector<ValueInfo>& accepted_inputs() const;

  const std::vector<ValueInfo>& outputs() const { return outputs_; }

  /// The outputs, then those that are returned only on request. `output_names` counts these.
  const std::vector<ValueInfo>& accepted_outputs() const { return accepted_outputs_; }

  const std::map<std::string, std::string>& metadata() const { return metadata_; }

  const Provenance& provenance() const { return provenance_; }

  const Summary& summary() const { return summary_; }

  const std::vector<std::string>& warnings() const { return warnings_; }

  /// The one that a call has unless it names another.
  const Session& session() const { return session_; }

  /// For each output, the input that may be its very buffer, if any.
  const std::vector<std::optional<std::size_t>>& updated_inputs() const { return updated_inputs_; }

  const NameIndex& input_names() const { return input_names_; }

  const NameIndex& output_names() const { return output_names_; }

  /// Takes one entry per input, or else per accepted input, and the same of outputs. An input that
  /// is no tensor has its variable's value or its default, or is reported as missing. All checks on
  /// inputs and on the caller's buffers happen in here.
  void run(std::span<const Tensor> inputs, std::span<CallOutput> outputs, Call call = {},
           const Session* session = nullptr) const;

  /// Those of `run`, for one of several calls.
  struct Arguments {
    std::span<const Tensor> inputs;
    std::span<CallOutput> outputs;
    const Session* session = nullptr;
  };

  /// Runs all the calls, or changes no session. They give no buffers.
  void run_many(std::span<const Arguments> calls, Interruption& interruption) const;

  /// Queues a call on the first of `queues`, or on the session's own if there is none. Further
  /// ones are for the further logical streams.
  std::shared_ptr<Task> submit(std::vector<Tensor> inputs, std::vector<CallOutput> outputs,
                               Deadline deadline,
                               std::span<const std::shared_ptr<TaskQueue>> queues,
                               const Session* session = nullptr,
                               std::shared_ptr<Observer> observer = {},
                               const std::stop_token& stop_token = {}) const;

  /// Variables that `inputs` lacks are as the session has them.
  Plan plan(const std::map<std::string, PlanInput>& inputs, const Session* session = nullptr) const;

 private:
  class ManyCalls;

  const Session& session_or_own(const Session* given) const {
    return given == nullptr ? session_ : *given;
  }

  void place_results(std::span<const Tensor> inputs, std::span<CallOutput> outputs) const;
  void summarize();
  void run_with_variables(std::span<const Tensor> inputs, std::span<CallOutput> outputs, Call call,
                          const Session& session) const;
  const CompiledModel& model_for(const Transaction& transaction) const;

  /// Finds the call its executor and its plan, and its variables their room.
  const ShapePlan& plan_transaction(Transaction& transaction,
                                    std::optional<Execution>& execution) const;

  /// Up to the commit.
  void run_transaction(Transaction& transaction, const Call& call) const;

  bool runs_in_lockstep() const;
  void hand_over(std::span<CallOutput> outputs) const;

  const Device& device_;

  /// Null without a limit.
  std::shared_ptr<MemoryBudget> budget_;

  Plugins plugins_;
  VariableLayout layout_;

  /// One, or for a merged decoder one without a past and then one with.
  std::vector<std::unique_ptr<const CompiledModel>> models_;

  std::vector<std::optional<std::size_t>> updated_inputs_;
  std::vector<ValueInfo> inputs_;
  std::vector<ValueInfo> outputs_;
  std::vector<ValueInfo> accepted_outputs_;
  NameIndex input_names_;
  NameIndex output_names_;
  std::map<std::string, std::string> metadata_;
  Provenance provenance_;
  Summary summary_;
  std::vector<std::string> warnings_;

  Session session_;
  std::shared_ptr<const std::vector<std::string>> variable_names_;

  mutable IdlePool<Transaction> transactions_;
  mutable IdlePool<Lockstep> locksteps_;
};

Model model_of(std::shared_ptr<const Engine> engine);

/// The options that bear on reading the file. The result refers to `options`.
onnx::ReadOptions read_options(const LoadOptions& options);

}  // namespace headrace
