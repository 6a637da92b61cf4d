#include <algorithm>

#include "api/compiled_model.h"
#include "api/devices/builtins.h"
#include "api/engine.h"
#include "api/sessions/session_data.h"
#include "api/sessions/transaction.h"
#include "base/strings.h"
#include "runtime/lockstep.h"

namespace headrace {
namespace {

/// The calls that run in lockstep. Their products then have enough rows to run at full speed, and a
/// streaming model's arenas still fit the second-level cache together.
constexpr std::int64_t most_calls_in_group = 32;

/// A call that needs more memory has enough work for its weights by itself. It runs alone, so that
/// only one such arena is needed at a time.
constexpr std::size_t most_arena_bytes = std::size_t{4} << 20;

}  // namespace

/// One `run_many`. It has all the sessions' turns, and a transaction for each call. Those are
/// committed only when all calls have run.
class Engine::ManyCalls {
 public:
  ManyCalls(const Engine& engine, std::span<const Arguments> arguments, Interruption& interruption)
      : engine_(engine),
        arguments_(arguments),
        interruption_(interruption),
        calls_(arguments.size()) {}

  ManyCalls(const ManyCalls&) = delete;
  ManyCalls& operator=(const ManyCalls&) = delete;

  ~ManyCalls() {
    for (const PendingCall& call : calls_) {
      if (call.transaction) {
        (**call.transaction).end();
      }
    }
  }

  void run() {
    take_turns();
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      begin(index);
    }

    interruption_.watch([&] {
      if (engine_.runs_in_lockstep() && has_room_for_groups()) {
        host_device().run_as_team(engine_.summary_.threads, [&] { run_groups(); });
      } else {
        std::ranges::for_each(calls_, [&](const PendingCall& call) { run_alone(call); });
      }
    });
    interruption_.seal();

    for (std::size_t index = 0; index < calls_.size(); ++index) {
      (**calls_[index].transaction).commit(arguments_[index].outputs);
    }
  }

 private:
  struct PendingCall {
    std::optional<VariableStore::Turn> turn;
    std::optional<IdlePool<Transaction>::Lease> transaction;
    Call call;
  };

  /// In the order of their addresses, so that two such calls cannot each wait for the other.
  void take_turns() {
    std::vector<std::pair<SessionData*, std::size_t>> sessions;
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      if (const Session* session = arguments_[index].session) {
        sessions.emplace_back(&data_of(*session), index);
      }
    }

    std::ranges::sort(sessions);
    const auto twin =
        std::ranges::adjacent_find(sessions, {}, &decltype(sessions)::value_type::first);
    if (twin != sessions.end()) {
      fail<InputError>("calls {} and {} have the same session", twin[0].second, twin[1].second);
    }
    if (engine_.layout_.variables.empty()) {
      return;
    }
    if (sessions.size() < calls_.size()) {
      throw InputError("the model has variables, so each call needs a session of its own");
    }

    // What is queued for one session may be waiting for the turn of another.
    interruption_.watch([&] {
      for (const auto& [session, index] : sessions) {
        session->catch_up(interruption_);
      }
      for (const auto& [session, index] : sessions) {
        calls_[index].turn.emplace(session->store, VariableStore::Access::write, interruption_);
      }
    });
  }

  void begin(std::size_t index) {
    auto& [turn, lease, call] = calls_[index];
    const Arguments& given = arguments_[index];

    Transaction& transaction =
        *lease.emplace(engine_.transactions_, engine_.layout_, engine_.accepted_inputs());
    call = transaction.with_variables({.interruption = &interruption_,
                                       .budget = engine_.budget_.get(),
                                       .text = &text_,
                                       .number = index});

    auto* const session_turn = turn ? &*turn : nullptr;
    as_part_of(call, [&] {
      engine_.place_results(given.inputs, given.outputs);
      transaction.begin(session_turn, engine_.variable_names_, given.inputs, given.outputs);
    });
  }

  /// Executors keep their arenas after the calls, and must leave most of a memory limit to others.
  bool has_room_for_groups() const {
    const std::int64_t at_once =
        std::min(std::ssize(calls_), most_calls_in_group * engine_.summary_.threads);
    return MemoryBudget::room() / 4 >= at_once * most_arena_bytes;
  }

  void run_alone(const PendingCall& pending) const {
    as_part_of(pending.call, [&] { engine_.run_transaction(**pending.transaction, pending.call); });
  }

  void run_groups() const {
    const std::int64_t count = std::ssize(calls_);
    const std::int64_t groups = divide_up(count, most_calls_in_group);
    std::vector<std::uint8_t> is_large(count);

    const Lockstep threads(host_device(), engine_.summary_.threads);
    threads.for_each(groups, [&](std::size_t group) {
      const std::size_t first = group * count / groups;
      const std::size_t size = (group + 1) * count / groups - first;
      run_group(std::span(calls_).subspan(first, size), std::span(is_large).subspan(first, size));
    });

    for (std::size_t index = 0; index < calls_.size(); ++index) {
      if (is_large[index] != 0) {
        run_alone(calls_[index]);
      }
    }
  }

  /// Leaves out the large calls, and marks them.
  void run_group(std::span<const PendingCall> calls, std::span<std::uint8_t> is_large) const {
    const MemoryBudget::Scope charging(engine_.budget_.get());
    const IdlePool<Lockstep>::Lease lease(engine_.locksteps_, host_device(),
                                          engine_.summary_.threads);
    Lockstep& lockstep = *lease;

    std::vector<std::optional<Execution>> executions(calls.size());
    lockstep.for_each(calls.size(), [&](std::size_t index) {
      as_part_of(calls[index].call, [&] {
        const ShapePlan& plan =
            engine_.plan_transaction(**calls[index].transaction, executions[index]);
        is_large[index] = plan.memory().total_bytes() > most_arena_bytes ? 1 : 0;
      });
    });

    std::vector<Lockstep::Member> members;
    members.reserve(calls.size());
    for (std::size_t index = 0; index < calls.size(); ++index) {
      if (is_large[index] == 0) {
        const Execution& execution = *executions[index];
        members.push_back({&execution.executor(), execution.inputs(),
                           (**calls[index].transaction).outputs(), calls[index].call});
      }
    }
    lockstep.run(members);
  }

  const Engine& engine_;
  std::span<const Arguments> arguments_;
  Interruption& interruption_;
  std::vector<PendingCall> calls_;
  TextPool text_;
};

void Engine::run_many(std::span<const Arguments> calls, Interruption& interruption) const {
  const MemoryBudget::Scope charging(budget_.get());
  ManyCalls many(*this, calls, interruption);
  many.run();

  for (const Arguments& call : calls) {
    hand_over(call.outputs);
  }
}

}  // namespace headrace
