#pragma once

#include "api/task_queue.h"
#include "headrace/session.h"
#include "runtime/variable_store.h"

namespace headrace {

struct SessionData {
  VariableStore store;

  /// For calls that are submitted with no stream. So they are in order within a session, and side
  /// by side between sessions.
  std::shared_ptr<TaskQueue> queue = std::make_shared<TaskQueue>();
};

SessionData& data_of(const Session& session);

}  // namespace headrace
