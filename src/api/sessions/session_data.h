#pragma once

#include "api/calls/task_queue.h"
#include "headrace/session.h"
#include "runtime/state/variable_store.h"

namespace headrace {

struct SessionData {
  VariableStore store;

  /// For calls that are submitted with no stream. So they are in order within a session, and side
  /// by side between sessions.
  std::shared_ptr<TaskQueue> queue = std::make_shared<TaskQueue>();

  /// Waits for the calls in that queue. Throws `Interruption::Stopped` if that comes first.
  void catch_up(Interruption& interruption);

  /// The same, and then waits for the store. Throws the interruption's error if
  /// that comes first.
  VariableStore::Turn take_turn(VariableStore::Access access, Interruption& interruption);

  /// The same outside of a call, which only the thread's `PollScope` can stop.
  VariableStore::Turn take_turn(VariableStore::Access access);
};

SessionData& data_of(const Session& session);

}  // namespace headrace
