#include "headrace/session.h"

#include "api/calls/booleans.h"
#include "api/sessions/session_data.h"
#include "api/sessions/session_file.h"
#include "base/data_types.h"
#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"
#include "headrace/embedding.h"
#include "runtime/device/device_tensors.h"

namespace headrace {
namespace {

using Access = VariableStore::Access;
using Turn = VariableStore::Turn;

/// Null if it has no value.
Variable* find(const Turn& turn, std::string_view name) {
  const auto found = turn.variables().find(name);
  return found != turn.variables().end() && found->second.value() ? &found->second : nullptr;
}

Snapshots take_snapshots(SessionData& session) {
  const Turn turn = session.take_turn(Access::read);

  Snapshots snapshots;
  for (const auto& [name, variable] : turn.variables()) {
    if (variable.value()) {
      snapshots.emplace(name, variable.snapshot());
    }
  }
  return snapshots;
}

Session session_of(const Snapshots& snapshots) {
  Session session;
  const Turn turn = data_of(session).take_turn(Access::write);

  for (const auto& [name, snapshot] : snapshots) {
    turn.variables().emplace(name, Variable(snapshot));
  }
  return session;
}

/// False for one that stays as it is. Throws if it can neither do that nor have that length.
bool can_be_truncated(const std::string& name, const Variable& variable, std::int64_t length) {
  const auto [axis, is_recurrent] = variable.history();
  if (is_recurrent && !variable.is_at_start()) {
    fail<InputError>(
        "variable '{}' cannot be rolled back, since calls replace it and do not append to it",
        name);
  }

  const Shape& shape = variable.value().shape();
  if (axis && (*axis >= shape.size() || shape[*axis] < length)) {
    fail<InputError>("variable '{}' has the shape {}, and so no {} positions along axis {}", name,
                     to_string(shape), length, *axis);
  }
  return axis.has_value();
}

template <class Action>
auto in_context(const std::string& context, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    add_context(error, context);
    throw;
  }
}

}  // namespace

void SessionData::catch_up(Interruption& interruption) {
  // The queued calls would be waiting for a turn that this thread has.
  if (!store.is_held_by_this_thread()) {
    queue->catch_up(interruption);
  }
}

Turn SessionData::take_turn(Access access, Interruption& interruption) {
  try {
    catch_up(interruption);
    return {store, access, interruption};
  } catch (const Interruption::Stopped&) {
    interruption.throw_reason();
  }
}

Turn SessionData::take_turn(Access access) {
  Interruption interruption(Deadline::max(), PollScope::current());
  return take_turn(access, interruption);
}

Session::Session() : data_(std::make_shared<SessionData>()) {}

SessionData& data_of(const Session& session) {
  return *session.data_;
}

Session Session::load(const std::filesystem::path& path) {
  return in_context(fmt::format("cannot load the session '{}'", path.string()),
                    [&] { return session_of(snapshots_of(Safetensors::read(path))); });
}

void Session::save(const std::filesystem::path& path) const {
  const Snapshots snapshots = take_snapshots(*data_);
  in_context(fmt::format("cannot save the session '{}'", path.string()),
             [&] { file_of(snapshots).write(path); });
}

Session Session::from_bytes(std::string_view bytes) {
  return in_context("cannot load the session",
                    [&] { return session_of(snapshots_of(Safetensors::from_bytes(bytes))); });
}

std::string Session::to_bytes() const {
  const Snapshots snapshots = take_snapshots(*data_);
  return in_context("cannot save the session", [&] { return file_of(snapshots).to_bytes(); });
}

std::vector<std::string> Session::names() const {
  const Turn turn = data_->take_turn(Access::read);

  std::vector<std::string> names;
  for (const auto& [name, variable] : turn.variables()) {
    if (variable.value()) {
      names.push_back(name);
    }
  }
  return names;
}

bool Session::contains(std::string_view name) const {
  return find(data_->take_turn(Access::read), name) != nullptr;
}

Tensor Session::get(std::string_view name) const {
  const Turn turn = data_->take_turn(Access::read);

  Variable* variable = find(turn, name);
  if (variable == nullptr) {
    fail<InputError>("the session has no variable '{}'", name);
  }
  return variable->memory().gather();
}

void Session::set(const std::string& name, const Tensor& value) const {
  if (!value.is_array()) {
    fail<InputError>("variable '{}' must be an array", name);
  }
  refuse_complex(value.dtype());
  if (value.dtype() == DataType::string) {
    fail<UnsupportedError>("variable '{}' cannot hold strings", name);
  }

  const Tensor start = with_normal_booleans(to_host(value));
  const Turn turn = data_->take_turn(Access::write);
  const auto lock = turn.hold_off_forks();
  turn.variables()[name].set(start);
}

bool Session::erase(std::string_view name) const {
  const Turn turn = data_->take_turn(Access::write);
  const auto lock = turn.hold_off_forks();

  Variable* variable = find(turn, name);
  if (variable != nullptr) {
    *variable = {};
  }
  return variable != nullptr;
}

void Session::reset() const {
  const Turn turn = data_->take_turn(Access::write);
  const auto lock = turn.hold_off_forks();
  for (auto& [name, variable] : turn.variables()) {
    variable.reset();
  }
}

void Session::truncate(std::int64_t length) const {
  if (length < 0) {
    fail<InputError>("a session cannot be truncated to the length {}", length);
  }

  const Turn turn = data_->take_turn(Access::write);
  std::vector<Variable*> growing;
  bool has_changed = false;

  for (auto& [name, variable] : turn.variables()) {
    if (variable.value() && can_be_truncated(name, variable, length)) {
      growing.push_back(&variable);
    }
    has_changed = has_changed || !variable.is_at_start();
  }

  if (growing.empty() && (has_changed || length > 0)) {
    throw InputError("the session has no variable that a call has appended to");
  }

  const auto lock = turn.hold_off_forks();
  for (Variable* variable : growing) {
    variable->truncate(length);
  }
}

Session Session::copy() const {
  // A signal handler has interrupted a call, which is still writing.
  if (data_->store.is_held_by_this_thread()) {
    return session_of(take_snapshots(*data_));
  }

  Session copy;
  const Turn copys_turn = copy.data_->take_turn(Access::write);
  const Turn turn = data_->take_turn(Access::write);
  const auto lock = turn.hold_off_forks();

  for (auto& [name, variable] : turn.variables()) {
    if (variable.value()) {
      copys_turn.variables().emplace(name, variable.share());
    }
  }
  return copy;
}

State::State(const char* mode) : is_auto_(true) {
  if (std::string_view(mode) != "auto") {
    fail<InputError>("state must be 'auto' or map inputs to outputs, but is '{}'", mode);
  }
}

}  // namespace headrace
