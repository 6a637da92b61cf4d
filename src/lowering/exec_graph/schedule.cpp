#include "lowering/exec_graph/schedule.h"

#include <fmt/format.h>

#include <deque>

#include "lowering/exec_graph/lifetimes.h"
#include "runtime/streams/lanes.h"

namespace headrace {
namespace {

/// The second input of a kernel that records an event or waits for one. The first is the `Lanes`.
struct Signal {
  std::size_t event = 0;
  std::size_t lane = 0;
};

void create_lanes(const KernelContext& context) {
  context.output<Lanes>(0) = Lanes(context.input<Lanes::Setup>(0));
}

void map_streams(const KernelContext& context) {
  context.output<Lanes>(0).map(context.call->streams);
}

std::string trace_mapping(const KernelContext& context) {
  return context.output<Lanes>(0).describe();
}

void record_event(const KernelContext& context) {
  const auto& lanes = context.input<Lanes>(0);
  const auto& signal = context.input<Signal>(1);
  lanes.stream(signal.lane)->record(lanes.event(signal.event));
}

void wait_for_event(const KernelContext& context) {
  const auto& lanes = context.input<Lanes>(0);
  const auto& signal = context.input<Signal>(1);

  if (signal.lane == 0) {
    context.call->interruption->wait(lanes.event(signal.event));
    lanes.report_failures();
  } else {
    lanes.stream(signal.lane)->wait(lanes.event(signal.event));
  }
}

std::string trace_signal(const KernelContext& context) {
  const auto& signal = context.input<Signal>(1);
  return fmt::format("{} on lane {}", signal.event, signal.lane);
}

class Scheduler {
 public:
  explicit Scheduler(ExecGraph& graph) : graph_(graph), kernels_(graph.nodes().size()) {
    schedule_.lifetimes.resize(graph.values().size());

    const std::vector<bool> is_live = find_live_kernels(graph);
    std::vector<Clock> closure_clocks(graph.scope_count());

    for (KernelId id = 0; id < is_live.size(); ++id) {
      const ExecGraph::Node& node = graph.nodes()[id];
      if (!is_live[id] || node.stage != Stage::run) {
        continue;
      }

      if (node.scope == 0) {
        lanes_.at(node.lane).waiting.push_back(id);
        schedule_.lane_count = std::max<std::size_t>(schedule_.lane_count, node.lane + 1);
      } else {
        // A closure has one lane.
        advance(closure_clocks[node.scope], node);
        schedule_.order.push_back(id);
      }
    }
  }

  Schedule schedule(const Device& device, int threads) {
    while (const std::optional<KernelId> next = choose_next()) {
      issue(*next);
    }
    join_lanes();

    if (schedule_.lane_count > 1) {
      schedule_.stream_count = schedule_.lane_count - first_stream_lane(device);
      emit_mapping(
          {&device, schedule_.stream_count, event_count_, static_cast<std::size_t>(threads)});
    }
    emit_actions();
    return std::move(schedule_);
  }

 private:
  struct KernelState {
    /// Its place in the order of issue, once it has one.
    std::optional<std::size_t> position;
    Clock end;

    /// The event that is recorded right after it, if some lane waits for it.
    std::optional<std::size_t> event;
  };

  struct Lane {
    std::deque<KernelId> waiting;
    std::optional<KernelId> last;

    /// What is sure to have finished before its next kernel starts.
    Clock clock;
  };

  /// Issues a kernel, or makes a lane wait for one.
  struct Action {
    KernelId kernel = 0;
    std::optional<std::size_t> waiting_lane{};
  };

  std::vector<KernelId> run_stage_predecessors(KernelId id) const {
    std::vector<KernelId> predecessors;
    for_each_predecessor(graph_, graph_.nodes()[id], [&](KernelId other) {
      if (graph_.nodes()[other].stage == Stage::run) {
        predecessors.push_back(other);
      }
    });
    return predecessors;
  }

  /// Lane 0 does its kernels' work on the spot, and issues nothing meanwhile. So it goes last, and
  /// the others get their work as early as they can.
  std::optional<KernelId> choose_next() {
    const auto is_issued = [&](KernelId id) { return kernels_[id].position.has_value(); };

    for (std::size_t turn = 0; turn < schedule_.lane_count; ++turn) {
      // Staying on a lane keeps its segments long.
      const std::size_t others = schedule_.lane_count - 1;
      const std::size_t lane = turn == others ? 0 : 1 + (last_side_lane_ - 1 + turn) % others;
      std::deque<KernelId>& waiting = lanes_[lane].waiting;

      if (!waiting.empty() && std::ranges::all_of(run_stage_predecessors(waiting[0]), is_issued)) {
        const KernelId next = waiting.front();
        waiting.pop_front();
        last_side_lane_ = lane == 0 ? last_side_lane_ : lane;
        return next;
      }
    }
    return std::nullopt;
  }

  void issue(KernelId id) {
    const ExecGraph::Node& node = graph_.nodes()[id];
    Lane& lane = lanes_[node.lane];

    // Lane 0 issues it, so it starts after all that lane 0 has done or waited for. That is why an
    // edge from lane 0 needs no event.
    lane.clock = Clock::latest(lane.clock, lanes_[0].clock);
    wait_for(run_stage_predecessors(id), node.lane);

    advance(lane.clock, node);
    lane.last = id;
    kernels_[id] = {.position = actions_.size(), .end = lane.clock};
    actions_.push_back({id});
  }

  /// Moves its lane's clock past a kernel, and makes the kernel's values live that long.
  void advance(Clock& clock, const ExecGraph::Node& node) {
    const Clock start = clock;
    ++clock.finished[node.lane];

    // What a closure reads is for each plan to add, if it runs it.
    for (const ValueId input : node.call.inputs) {
      if (!node.call.closure && graph_.scope_of(input) == node.scope) {
        schedule_.lifetimes[input].end = Clock::latest(schedule_.lifetimes[input].end, clock);
      }
    }
    for (const ValueId output : node.outputs) {
      schedule_.lifetimes[output] = {start, clock};
    }
  }

  /// The latest comes first, since a wait for it may imply the others.
  void wait_for(std::vector<KernelId> kernels, std::size_t lane) {
    std::ranges::sort(kernels, std::greater(), [&](KernelId id) { return *kernels_[id].position; });

    for (const KernelId id : kernels) {
      KernelState& kernel = kernels_[id];
      if (lanes_[lane].clock.has_reached(kernel.end)) {
        continue;
      }

      if (!kernel.event) {
        kernel.event = event_count_++;
      }
      lanes_[lane].clock = Clock::latest(lanes_[lane].clock, kernel.end);
      actions_.push_back({id, lane});
    }
  }

  void join_lanes() {
    std::vector<KernelId> last_kernels;
    for (const Lane& lane : lanes_) {
      if (lane.last) {
        last_kernels.push_back(*lane.last);
      }
    }
    wait_for(std::move(last_kernels), 0);
  }

  /// These kernels have an effect, so they run whichever outputs a call asks for.
  KernelId emit(Kernel kernel, std::vector<ValueId> inputs, std::vector<Result> results = {}) {
    kernel.has_effect = true;
    return schedule_.order.emplace_back(graph_.emit(
        {.kernel = kernel, .inputs = std::move(inputs), .results = std::move(results), .lane = 0}));
  }

  void emit_mapping(const Lanes::Setup& setup) {
    graph_.set_origin({});
    const KernelId mapping = emit({"map_streams", &map_streams, &create_lanes, &trace_mapping},
                                  {graph_.constant(setup).id}, {Result::of<Lanes>()});
    schedule_.lanes = graph_.result<Lanes>(mapping).id;
  }

  void emit_signal(std::string_view name, KernelFunction run, const Signal& signal) {
    emit({name, run, nullptr, &trace_signal}, {*schedule_.lanes, graph_.constant(signal).id});
  }

  void emit_actions() {
    for (const Action& action : actions_) {
      const std::optional<std::size_t> event = kernels_[action.kernel].event;
      if (action.waiting_lane) {
        emit_signal("wait_for_event", &wait_for_event, {*event, *action.waiting_lane});
        continue;
      }

      schedule_.order.push_back(action.kernel);
      if (event) {
        emit_signal("record_event", &record_event, {*event, graph_.nodes()[action.kernel].lane});
      }
    }
  }

  ExecGraph& graph_;
  std::vector<KernelState> kernels_;
  std::array<Lane, max_lanes> lanes_;
  std::size_t last_side_lane_ = 1;

  std::vector<Action> actions_;
  std::size_t event_count_ = 0;
  Schedule schedule_;
};

}  // namespace

Schedule schedule_run_stage(ExecGraph& graph, const Device& device, int threads) {
  return Scheduler(graph).schedule(device, threads);
}

}  // namespace headrace
