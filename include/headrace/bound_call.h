#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>
#include <vector>

#include "headrace/model.h"

namespace headrace {

struct CallOutput;

/// One call of a model, with its arguments by index instead of by name. `Model::run` is built on
/// it, and so is any front end that has names and containers of its own.
///
///     BoundCall call(model);
///     call.set_input(model.input_index("x"), x);
///     call.run();
///     const Tensor y = *call.result(0);
///
/// Indices count `Model::accepted_inputs` and `Model::accepted_outputs`. It runs once, and is not
/// for several threads. Every misuse throws `InputError`.
class BoundCall {
 public:
  /// The model must outlive it.
  explicit BoundCall(const Model& model);
  explicit BoundCall(Model&& model) = delete;
  BoundCall(const BoundCall&) = delete;
  BoundCall& operator=(const BoundCall&) = delete;
  ~BoundCall();

  void set_input(std::size_t index, Tensor tensor);

  /// As an entry of `RunOptions::outputs`. A call that requests none computes `Model::outputs`.
  void request(std::size_t index);

  /// As an entry of `RunOptions::out`.
  void set_buffer(std::size_t index, Tensor buffer);

  /// As the methods of `Model`. The options' outputs and buffers are added to those above.
  void run(const RunOptions& options = {});
  Future submit(const RunOptions& options = {});

  /// As `run`, but a buffer may overlap inputs, as it does when a state is bound as both. Unless it
  /// is an input that its operator updates in place, its output takes a detour through new memory.
  void run_allowing_overlaps(const RunOptions& options = {});

  /// As `Model::run_many`, for calls of one model that have no buffers.
  static void run_many(std::span<BoundCall* const> calls, const RunManyOptions& options = {});

  /// After any `run` has succeeded. Null for an output that was not requested.
  const Tensor* result(std::size_t index) const;

 private:
  friend class Model;

  CallOutput& output(std::size_t index);
  void finish_binding(const RunOptions& options);
  void run_as_bound(const RunOptions& options);
  static void run_many_as_bound(std::span<BoundCall* const> calls, const RunManyOptions& options);
  Future submit_as_bound(const RunOptions& options);

  const Engine& engine_;
  bool has_requests_ = false;
  bool is_used_ = false;

  /// Room for some sixty inputs and outputs, so that a call's own lists stay off the heap.
  std::array<std::byte, 16384> room_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::vector<Tensor> inputs_;
  std::pmr::vector<CallOutput> outputs_;
};

}  // namespace headrace
