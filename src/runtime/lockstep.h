#pragma once

#include "base/errors.h"
#include "runtime/device/host.h"
#include "runtime/executor.h"

namespace headrace {

/// Runs several calls side by side, so that they read each weight once.
///
/// Each call has the plan and the executor that it would have alone, so calls may differ in any
/// size, and no graph can mix them up. They only *meet* at the steps whose kernel can do the work
/// of all at once, as a product with weights does by stacking their rows. Between two meetings each
/// call runs by itself, and the threads share the calls.
class Lockstep {
 public:
  /// The arguments of `Executor::run`.
  struct Member {
    Executor* executor;
    std::span<const Tensor> inputs;
    std::span<CallOutput> outputs;
    Call call;
    Enclosure enclosure{};
  };

  Lockstep(const Host& host, int threads) : host_(host), threads_(threads), scratch_(host) {}

  /// The programs are for the host and have no effects, and the calls have one `Interruption`,
  /// which the thread watches, and no observer. It reorders the members. A kernel may call it for
  /// nested programs.
  void run(std::span<Member> members);

  /// For a kernel, until it returns.
  std::byte* scratch(std::size_t bytes) { return scratch_.reserve(bytes); }

  /// Calls `task(index)` for each index below `count`, on the threads.
  template <class Task>
  void for_each(std::size_t count, const Task& task) const {
    const auto run_task = [](const void* context, std::int64_t index, int /*slot*/) {
      (*static_cast<const Task*>(context))(static_cast<std::size_t>(index));
    };
    host_.parallel_for(static_cast<std::int64_t>(count), threads_, run_task, &task);
  }

 private:
  /// A member, and the steps that it has yet to run.
  struct Progress {
    const Member* member;
    std::span<const Step> steps;
  };

  void run_one_program(std::span<Member> members);

  /// Runs each member's steps before that one.
  void advance(std::span<Progress> members, std::size_t end) const;
  static void advance(Progress& progress, std::size_t end);

  void meet(std::span<Progress> members, const Step& step, std::vector<KernelContext>& contexts);

  const Host& host_;
  int threads_;
  Arena scratch_;
};

/// Runs `action`, and says in an error which of several calls it belongs to.
template <class Action>
void as_part_of(const Call& call, const Action& action) {
  try {
    const MemoryBudget::Scope charging(call.budget);
    action();
  } catch (Error& error) {
    add_context(error, fmt::format("call {}", call.number));
    throw;
  }
}

}  // namespace headrace
