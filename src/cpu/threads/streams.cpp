#include "cpu/threads/streams.h"

#include <algorithm>

#include "base/errors.h"
#include "cpu/threads/detached_tasks.h"
#include "platform/fork.h"
#include "platform/spin.h"

namespace headrace::cpu {
namespace {

/// Guards all queues, since each may wake others. No work runs under it.
std::mutex queues_mutex;

[[maybe_unused]] const bool streams_survive_forks =
    on_fork({.before = [] { queues_mutex.lock(); },
             .in_parent = [] { queues_mutex.unlock(); },
             .in_child = [] { queues_mutex.unlock(); }});

class Queue;

/// Reached when the queue has finished this many commands.
struct Position {
  std::shared_ptr<Queue> queue;
  std::uint64_t count = 0;
};

class Event final : public DeviceEvent {
 public:
  bool wait_until(Deadline deadline) override;

  Position position;
};

/// A nested program's streams draw on the team of the outermost call.
std::shared_ptr<Team> team_in_charge(const std::shared_ptr<Team>& own) {
  return own == nullptr || Team::current() == nullptr ? own : Team::current()->shared_from_this();
}

class Queue final : public DeviceStream,
                    public DetachedTask,
                    public std::enable_shared_from_this<Queue> {
 public:
  explicit Queue(std::shared_ptr<Team> team) : own_team_(std::move(team)) {}

  void issue(const Work& work) override { push({.work = work}); }

  void wait(const DeviceEvent& event) override {
    push({.awaited = static_cast<const Event&>(event).position});
  }

  void record(DeviceEvent& event) override {
    const auto lock = acquire(queues_mutex);
    catch_up_with_forks();
    static_cast<Event&>(event).position = {shared_from_this(), issued_};
  }

  void abandon() noexcept override {
    auto lock = acquire(queues_mutex);
    catch_up_with_forks();

    if (state_ == State::blocked) {
      stop_waiting();
    } else if (state_ == State::posted) {
      withdraw(*this);
    }

    // The commands stay, emptied, so that every position is still reached.
    std::ranges::fill(commands_, Command());
    if (state_ != State::running) {
      advance();
    }

    const std::uint64_t end = issued_;
    lock.unlock();
    wait_for(end, Deadline::max());
  }

  bool wait_for(std::uint64_t count, Deadline deadline) const {
    return help_until(finished_, count, deadline);
  }

  void run() noexcept override {
    auto lock = acquire(queues_mutex);
    if (state_ != State::posted) {
      return;
    }

    while (reaches_work()) {
      state_ = State::running;
      const Work work = commands_[next_].work;

      lock.unlock();
      work.run(work.context, work.argument);
      lock = acquire(queues_mutex);
      finish_command();
    }
  }

 private:
  enum class State : std::uint8_t { idle, blocked, posted, running };

  /// Work, or a wait, or neither.
  struct Command {
    Work work;
    Position awaited;
  };

  void push(Command command) {
    const auto lock = acquire(queues_mutex);
    catch_up_with_forks();

    commands_.push_back(std::move(command));
    ++issued_;
    team_ = team_in_charge(own_team_);
    if (state_ == State::idle) {
      advance();
    }
  }

  void advance() {
    if (reaches_work()) {
      state_ = State::posted;
      post(shared_from_this(), team_);
    }
  }

  /// Passes the waits that are over. If no work follows them, the queue is idle or blocked.
  bool reaches_work() {
    for (; next_ < commands_.size(); finish_command()) {
      const auto& [work, awaited] = commands_[next_];
      if (work.run != nullptr) {
        return true;
      }

      if (awaited.queue != nullptr && !awaited.queue->has_reached(awaited.count)) {
        next_waiter_ = std::exchange(awaited.queue->first_waiter_, shared_from_this());
        state_ = State::blocked;
        return false;
      }
    }

    state_ = State::idle;
    return false;
  }

  bool has_reached(std::uint64_t count) {
    catch_up_with_forks();
    return finished_ >= count;
  }

  void finish_command() {
    commands_[next_++] = {};
    if (2 * next_ >= commands_.size()) {
      commands_.erase(commands_.begin(), commands_.begin() + static_cast<std::ptrdiff_t>(next_));
      next_ = 0;
    }

    ++finished_;
    wake_waiters();

    const auto may_go_on = [this](const Queue& waiter) {
      return waiter.commands_[waiter.next_].awaited.count <= finished_;
    };
    while (const std::shared_ptr<Queue> waiter = take_waiter(may_go_on)) {
      waiter->advance();
    }
  }

  /// Null if none is chosen.
  template <class Choice>
  std::shared_ptr<Queue> take_waiter(const Choice& is_chosen) {
    for (auto* link = &first_waiter_; *link != nullptr; link = &(*link)->next_waiter_) {
      if (is_chosen(**link)) {
        return std::exchange(*link, std::exchange((*link)->next_waiter_, nullptr));
      }
    }
    return nullptr;
  }

  /// Only while it is blocked.
  void stop_waiting() {
    commands_[next_].awaited.queue->take_waiter(
        [this](const Queue& waiter) { return &waiter == this; });
  }

  /// The threads that were to do a parent's work do not exist in its child.
  void catch_up_with_forks() {
    if (std::exchange(forks_seen_, fork_count()) != fork_count()) {
      if (state_ == State::blocked) {
        stop_waiting();
      }
      commands_.clear();
      while (take_waiter([](const Queue& /*waiter*/) { return true; })) {
      }

      next_ = 0;
      finished_ = issued_;
      state_ = State::idle;
    }
  }

  const std::shared_ptr<Team> own_team_;
  std::shared_ptr<Team> team_;

  State state_ = State::idle;
  std::vector<Command> commands_;
  std::size_t next_ = 0;

  std::uint64_t issued_ = 0;
  std::atomic<std::uint64_t> finished_ = 0;

  /// The queues that are blocked on this one, which this keeps alive. They form a chain, since a
  /// worker could not report that it has no memory for a list.
  std::shared_ptr<Queue> first_waiter_;
  std::shared_ptr<Queue> next_waiter_;

  std::uint64_t forks_seen_ = fork_count();
};

bool Event::wait_until(Deadline deadline) {
  return position.queue == nullptr || position.queue->wait_for(position.count, deadline);
}

class CallingThread final : public DeviceStream {
 public:
  explicit CallingThread(std::shared_ptr<Team> team) : team_(std::move(team)) {}

  void issue(const Work& work) override {
    const Team::Membership membership(Team::current() == nullptr ? team_.get() : Team::current());
    work.run(work.context, work.argument);
  }

  void record(DeviceEvent& event) override { static_cast<Event&>(event).position = {}; }

  void wait(const DeviceEvent& /*event*/) override {
    fail<Error>("the calling thread waits on the event itself");
  }

  void abandon() noexcept override {}

 private:
  std::shared_ptr<Team> team_;
};

}  // namespace

std::shared_ptr<DeviceStream> make_queue() {
  return std::make_shared<Queue>(nullptr);
}

DeviceStreams make_call_streams(std::size_t count, int threads) {
  const auto team = std::make_shared<Team>(threads);

  DeviceStreams streams = {std::make_shared<CallingThread>(team)};
  while (streams.size() < count) {
    streams.push_back(std::make_shared<Queue>(team));
  }
  return streams;
}

std::unique_ptr<DeviceEvent> make_event() {
  return std::make_unique<Event>();
}

}  // namespace headrace::cpu
